// What a worker says: digits for its engine, its role and the mode, and then the stream.

#include "baton/api/call_rewriter.h"
#include "baton/engines/adapter.h"
#include "baton/net/sse.h"

#include "fuzzer.h"
#include "support/byte_model.h"

namespace baton::fuzz {
namespace {

using namespace engines;

// Each line answers one probe.
void read_as_facts(const Adapter& adapter, std::string_view input) {
  read_listed_adapters(input);
  Answers answers;
  for (const Probe& probe : adapter.probes())
    answers[probe.path] = {200, std::string(take_part(input, "\n"))};
  const WorkerFacts facts = adapter.read_facts(answers, {}, "");
  require(facts.ranks > 0, "a worker has a rank");
  const auto difference = find_difference({.type = "llama", .pieces = {{1, "the"}}}, facts.model);
  require(is_utf8(difference.value_or("")), "a cause is UTF-8");
}

void read_as_stream(const Adapter& adapter, const Leg& leg, std::string_view input) {
  const auto reader = adapter.make_reader(leg);
  chat::Reply reply;
  static const auto model = chat::load_byte_model({}, {.tool_format = "hermes"});
  const api::ReplyTerms terms{.stream = leg.job.stream, .echo = {.tools = {{"f", {}}}}};
  const chat::ReplyPlan no_plan;
  const chat::ReplyPlan plan{.opening = chat::ReplyPlan::Opening::answer, .reads_calls = true};
  std::array<api::CallRewriter, 2> rewriters{
      {{terms, *model, no_plan, true}, {terms, *model, plan, true}}};
  JsonParser parser;
  net::SseReader events;
  while (!input.empty()) {
    events.feed(input.substr(0, 100));
    input.remove_prefix(std::min<std::size_t>(input.size(), 100));
    while (const auto data = events.next()) {
      const Frame frame = value_or_throw(reader->read(*data));
      require(frame.output.logprobs.empty() ||
                  frame.output.logprobs.size() == frame.output.tokens.size(),
              "each token has its logprobs");
      for (const std::string& event : frame.output.relayed) {
        api::read_relayed(event, reply);
        for (api::CallRewriter& rewriter : rewriters) {
          std::string rewritten = event;
          rewriter.rewrite(rewritten);
          require(parser.parse(rewritten).has_value(), "a rewritten event is JSON");
        }
      }
      if (frame.last) return;
    }
  }
  value_or_throw(reader->read(kEndOfReply));
}

}  // namespace

void consume(std::string_view input) {
  const Adapter& adapter = *Adapter::all()[take_choice(input, Adapter::all().size())];
  const auto role = static_cast<Role>(take_choice(input, kRoleNames.size()));
  const std::size_t mode = take_choice(input, 5);
  if (mode == 4) return read_as_facts(adapter, input);
  require(is_utf8(read_refusal(500, input).message), "a refusal is UTF-8");

  Job job{.mode = mode < 2 ? Mode::tokens : Mode::passthrough,
          .is_chat = true,
          .prompt_tokens = 3,
          .ids = PromptIds({1, 2, 3}),
          .stream = mode % 2 == 0};
  if (mode == 1) job.sampling.logprobs = 2;
  job.scores_prompt = mode == 1 && input.contains("prompt_logprobs");
  if (mode == 0 && input.contains("prompt_token_ids")) job.images.emplace_back();
  const WorkerFacts facts;
  const AttemptFacts attempt{.output_room = 50, .prefill = role == Role::both ? nullptr : &facts};
  read_as_stream(adapter, {job, attempt, facts, role}, input);
}

}  // namespace baton::fuzz
