// The body of a request to baton-worker.

#include "fuzzer.h"
#include "http/generate_request.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  static const worker::ModelText text;
  static const worker::Settings settings({.engine = worker::EngineKind::sim},
                                         {.vocab_size = 100, .context_tokens = 64});
  JsonParser parser;
  const JsonFields body(value_or_throw(parser.parse(input)));
  worker::read_bootstrap(body, Role::decode);
  require(worker::read_rank(body, 2).value_or(0) < 2, "the rank exists");
  for (const TokenId id : worker::read_request(body, settings, text).prompt)
    require(id >= 0 && id < 100, "the prompt is in the vocabulary");
}

}  // namespace baton::fuzz
