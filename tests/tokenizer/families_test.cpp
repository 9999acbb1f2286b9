#include <gtest/gtest.h>

#include "baton/base/json_fields.h"

#include "model_folder.h"
#include "support/shared_data.h"

namespace baton::tokenizer {
namespace {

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
    EXPECT_EQ(tokenizer.decode(ids, false), fields.string("decoded").value_or(text));
  }
}

INSTANTIATE_TEST_SUITE_P(Published, Family,
                         testing::Values("deepseek-v3", "gemma3", "gpt-oss", "gpt2", "kimi-k2",
                                         "llama3", "mistral-7b", "mistral-tekken", "qwen3"));

}  // namespace
}  // namespace baton::tokenizer
