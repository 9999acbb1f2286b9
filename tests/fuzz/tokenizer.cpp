// A text, and the files of the tokenizer that is to encode it, each after a line of dashes. The
// first file's content tells its kind, and merges.txt and the configs may follow.

#include "baton/tokenizer/stream_decoder.h"

#include "fuzzer.h"
#include "support/temp_dir.h"

namespace baton::fuzz {
namespace {

const char* name_for(std::string_view content) {
  if (content.starts_with('\n')) return "tokenizer.model";
  if (!content.starts_with('{')) return "tiktoken.model";
  if (content.contains("default_vocab_size")) return "tekken.json";
  return content.contains("\"model\"") ? "tokenizer.json" : "vocab.json";
}

}  // namespace

void consume(std::string_view input) {
  constexpr std::string_view kDashes = "\n---\n";
  const std::string_view text = take_part(input, kDashes);
  const test::TempDir folder;
  const std::string_view content = take_part(input, kDashes);
  folder.write(name_for(content), content);
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {}})");
  for (const char* name :
       {"merges.txt", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"}) {
    if (!input.empty()) folder.write(name, take_part(input, kDashes));
  }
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
