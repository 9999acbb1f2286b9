// A text, a line of dashes, and the tokenizer.json or tiktoken.model that is to encode it.

#include "baton/tokenizer/stream_decoder.h"

#include "fuzzer.h"
#include "support/temp_dir.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  const std::string_view text = take_part(input, "\n---\n");
  const test::TempDir folder;
  folder.write(input.starts_with('{') ? "tokenizer.json" : "tiktoken.model", input);
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {}})");
  const auto tokenizer = value_or_throw(tokenizer::Tokenizer::load(folder.path()));
  if (!is_utf8(text)) return;

  const auto ids = value_or_throw(tokenizer.encode(text));
  tokenizer::StreamDecoder decoder(tokenizer, false);
  std::string streamed;
  for (const TokenId id : ids) decoder.push(id, streamed);
  decoder.finish(streamed);
  require(is_utf8(streamed), "the decoded text is UTF-8");
  require(streamed == tokenizer.decode(ids, false), "a stream gives the whole text");
}

}  // namespace baton::fuzz
