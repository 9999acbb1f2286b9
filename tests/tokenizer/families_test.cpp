#include <gtest/gtest.h>

#include "baton/base/json_fields.h"
#include "baton/tokenizer/stream_decoder.h"

#include "model_folder.h"
#include "support/shared_data.h"
#include "utf8.h"

namespace baton::tokenizer {
namespace {

std::string decode_as_stream(const Tokenizer& tokenizer, std::span<const TokenId> ids) {
  StreamDecoder decoder(tokenizer, false);
  std::string text;
  for (const TokenId id : ids) {
    std::string piece;
    decoder.push(id, piece);
    const std::size_t last = piece.empty() ? 0 : previous_start(piece, piece.size());
    EXPECT_TRUE(piece.empty() || last + character_size(piece[last]) == piece.size());
    text += piece;
  }
  decoder.finish(text);
  return text;
}

class Family : public testing::TestWithParam<std::string> {};

TEST_P(Family, MatchesTheReferenceOnEveryCase) {
  const auto folder = test::shared_data("tokenizers") / GetParam();
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "no reference data at " << folder;
  const Tokenizer tokenizer =
      value_or_throw(load_json(test::read_gzip(folder / "tokenizer.json.gz")));
  const auto lines = test::read_gzip_lines(folder / "cases.jsonl.gz");
  ASSERT_FALSE(lines.empty());

  JsonParser parser;
  for (const std::string& line : lines) {
    const JsonFields fields(value_or_throw(parser.parse(line)));
    const std::string_view text = fields.required_string("text");
    const std::vector<TokenId> ids = fields.token_ids("ids", tokenizer.size());
    EXPECT_EQ(value_or_throw(tokenizer.encode(text)), ids) << text;
    const std::string_view decoded = fields.string("decoded").value_or(text);
    EXPECT_EQ(tokenizer.decode(ids, false), decoded);
    EXPECT_EQ(decode_as_stream(tokenizer, ids), decoded);
  }
}

INSTANTIATE_TEST_SUITE_P(Published, Family,
                         testing::Values("deepseek-v3", "gemma3", "gpt-oss", "gpt2", "kimi-k2",
                                         "llama3", "mistral-7b", "mistral-tekken", "qwen3"));

}  // namespace
}  // namespace baton::tokenizer
