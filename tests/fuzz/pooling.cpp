// A digit for the task, a client's request for embeddings or ranks, and on the next line a worker's
// reply.

#include "baton/api/pooling.h"

#include "baton/engines/adapter.h"

#include "fuzzer.h"
#include "support/byte_model.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  static const auto model = chat::load_byte_model({}, {});
  const auto task = take_choice(input, 2) == 0 ? generation::Task::embed : generation::Task::rerank;
  JsonParser parser;
  const JsonFields body(value_or_throw(parser.parse(take_part(input, "\n"))));
  const auto request = api::read_pooling_request(task, body, *model, &model->tokenizer());

  engines::Job job{.task = task};
  job.choices = request.inputs.size();
  job.pooling = std::make_shared<generation::PoolingOptions>(request.options);
  const engines::WorkerFacts facts;
  const engines::AttemptFacts attempt;
  const engines::Leg leg{job, attempt, facts, Role::both};
  const auto frame = value_or_throw(engines::Adapter::all()[0]->make_reader(leg)->read(input));
  if (frame.output.relayed.empty()) return;
  const std::string reply = api::write_pooling_reply(request.terms, "", frame.output.relayed, 0);
  const auto parsed = parser.parse(reply);
  require(parsed || parsed.error().message.contains("deep"), "the reply is JSON");
}

}  // namespace baton::fuzz
