// The body of a request to baton-worker.

#include "fuzzer.h"
#include "http/generate_request.h"
#include "http/introspection.h"
#include "support/temp_dir.h"

namespace baton::fuzz {
namespace {

worker::ModelText load_two_letters() {
  const test::TempDir folder;
  folder.write("tokenizer.json", R"({"added_tokens": [], "decoder": {"type": "ByteLevel"},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}})");
  folder.write("tokenizer_config.json", "{}");
  return worker::ModelText::load(folder.path());
}

}  // namespace

void consume(std::string_view input) {
  static const worker::ModelText letters = load_two_letters();
  const auto tokens = catching([&] { return worker::write_tokens(letters, input); });
  require(is_utf8(tokens.value_or("")), "the answer to /tokenize is UTF-8");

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
