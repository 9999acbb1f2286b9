#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "baton/base/file.h"
#include "baton/tokenizer/stream_decoder.h"

#include "model_folder.h"

namespace baton::tokenizer {
namespace {

using Spellings = std::vector<std::string>;

// A toy model, and cases that each add components to it. What the cases expect is the output of
// `tokenizers` 0.23.3.
const nlohmann::json& fixture() {
  static const auto json = nlohmann::json::parse(
      value_or_throw(read_file(BATON_SOURCE_DIR "/tests/tokenizer/components.json")));
  return json;
}

Result<Tokenizer> load_with(const nlohmann::json& components) {
  nlohmann::json file{{"model", fixture()["model"]}};
  file.merge_patch(components);
  return load_json(file.dump());
}

Tokenizer load_case(std::string_view name) {
  for (const nlohmann::json& entry : fixture()["cases"]) {
    if (entry["name"] == name) return value_or_throw(load_with(entry));
  }
  throw std::invalid_argument("no such case");
}

std::vector<TokenId> ids_of(const Tokenizer& tokenizer, const Spellings& spellings) {
  std::vector<TokenId> ids;
  for (const std::string& spelling : spellings) ids.push_back(tokenizer.find(spelling).value());
  return ids;
}

// What each id appends, and then what `finish` does.
Spellings stream(const Tokenizer& tokenizer, const Spellings& tokens, bool continues_text = false) {
  StreamDecoder decoder(tokenizer, true, continues_text);
  Spellings pieces;
  for (const TokenId id : ids_of(tokenizer, tokens)) decoder.push(id, pieces.emplace_back());
  decoder.finish(pieces.emplace_back());
  return pieces;
}

TEST(Components, EncodeAndDecodeAsTheReferenceDoes) {
  ASSERT_FALSE(fixture()["cases"].empty());
  for (const nlohmann::json& entry : fixture()["cases"]) {
    SCOPED_TRACE(entry["name"].get<std::string>());
    const Tokenizer tokenizer = value_or_throw(load_with(entry));
    for (const nlohmann::json& row : entry.value("encodes", nlohmann::json::array())) {
      std::vector<TokenId> ids = value_or_throw(tokenizer.encode(row[0].get<std::string>()));
      tokenizer.add_special_tokens(ids);
      EXPECT_EQ(ids, ids_of(tokenizer, row[1])) << row.dump();
    }
    for (const nlohmann::json& row : entry.value("decodes", nlohmann::json::array())) {
      EXPECT_EQ(tokenizer.decode(ids_of(tokenizer, row[0]), false), row[1].get<std::string>());
      EXPECT_EQ(tokenizer.decode(ids_of(tokenizer, row[0]), true), row[2].get<std::string>());
    }
  }
}

TEST(Components, WhatIsLackingIsRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"model": {"type": "WordLevel"}})", "'model.type' is 'WordLevel'"},
      {R"({"model": null})", "'model' must be an object"},
      {R"({"model": {"dropout": 0.1}})", "'model.dropout'"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "'model.end_of_word_suffix'"},
      {R"({"model": {"merges": ["a z"]}})", "entry 0 needs 'z'"},
      {R"({"model": {"vocab": {"z": 0}}})", "'z' an id of its own"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}})",
       "'normalizer.normalizers[0].type' is 'Nmt'"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "'UnicodeScripts'"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\p{Ogham}"}}})",
       "'pre_tokenizer.pattern.Regex' is refused: the property 'Ogham'"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a{1,3}+"}}})", "an interval"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a"}}})", "unfinished"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a"}}})", "is invalid"},
      {R"({"post_processor": {"type": "Other"}})", "'post_processor.type' is 'Other'"},
      {R"({"decoder": {"type": "CTC"}})", "'decoder.type' is 'CTC'"},
      {R"({"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}, {"type": "Replace"}]}})",
       "'decoder.decoders[1].type' is 'Replace'"},
  };
  for (const auto& [components, complaint] : cases) {
    const auto tokenizer = load_with(nlohmann::json::parse(components));
    ASSERT_FALSE(tokenizer) << components;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "tokenizer.json: ", tokenizer.error().message);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, complaint, tokenizer.error().message);
  }
}

TEST(Components, ARegexAtItsLimitsFailsOnlyThatText) {
  const Tokenizer tokenizer = value_or_throw(load_with(nlohmann::json::parse(
      R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a|b)+"}}})")));
  const auto ids = tokenizer.encode(std::string(1 << 20, 'a'));
  ASSERT_FALSE(ids);
  EXPECT_EQ(ids.error().kind, ErrorKind::invalid);
  EXPECT_EQ(tokenizer.encode("ab").value(), ids_of(tokenizer, {"ab"}));
}

TEST(Tokenizer, KnowsItsTokens) {
  const Tokenizer tokenizer = load_case("no decoder");
  EXPECT_EQ(tokenizer.size(), fixture()["model"]["vocab"].size());
  EXPECT_EQ(tokenizer.find("missing"), std::nullopt);
  EXPECT_TRUE(tokenizer.is_special(*tokenizer.find("<s>")));
  const std::vector<TokenId> no_tokens{-1, static_cast<TokenId>(tokenizer.size())};
  for (const TokenId id : no_tokens) EXPECT_FALSE(tokenizer.is_special(id));
  EXPECT_EQ(tokenizer.decode(no_tokens, false), "");
}

TEST(PlainRanges, HideSpecialTokensButNotOtherAddedTokens) {
  const Tokenizer tokenizer = value_or_throw(load_with(nlohmann::json::parse(R"({"added_tokens": [
      {"content": "cdc", "special": true}, {"content": "cd", "normalized": false}]})")));
  const auto encode = [&](const std::vector<ByteRange>& plain) {
    return tokenizer.encode("cdc-cdc", plain).value();
  };
  EXPECT_EQ(encode({{3, 4}}), ids_of(tokenizer, {"cdc", "-", "cdc"}));
  EXPECT_EQ(encode({{1, 1}}), ids_of(tokenizer, {"cdc", "-", "cdc"}));
  EXPECT_EQ(encode({{2, 4}}), ids_of(tokenizer, {"cd", "c", "-", "cdc"}));
  EXPECT_EQ(encode({{0, 1}, {5, 7}}), ids_of(tokenizer, {"cd", "c", "-", "cd", "c"}));
}

TEST(PlainRanges, FollowTheTextThroughTheNormalizer) {
  const Tokenizer tokenizer = value_or_throw(load_with(nlohmann::json::parse(R"({
      "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
      "added_tokens": [{"content": "cd", "special": true, "normalized": true}]})")));
  EXPECT_EQ(tokenizer.encode("  cdcdcd", std::array{ByteRange{4, 6}}).value(),
            ids_of(tokenizer, {"▁▁", "cd", "c", "d", "cd"}));
}

TEST(StreamDecoder, HoldsACharacterUntilItIsWhole) {
  const Tokenizer tokenizer = load_case("ByteLevel");
  EXPECT_EQ(stream(tokenizer, {"a", "Ã", "©", "Ã"}), (Spellings{"a", "", "é", "", "\ufffd"}));
}

TEST(StreamDecoder, HoldsFallbackBytesUntilTheirRunEnds) {
  const Tokenizer tokenizer = load_case("byte fallback decoder");
  EXPECT_EQ(stream(tokenizer, {"<0xE4>", "<0xB8>", "<0x80>", "a", "<0x0A>"}),
            (Spellings{"", "", "", "一a", "", "\n"}));
}

TEST(StreamDecoder, KeepsTheLeadingSpaceOfAContinuation) {
  for (const std::string_view name : {"byte fallback decoder", "Metaspace first"}) {
    const Tokenizer tokenizer = load_case(name);
    EXPECT_EQ(stream(tokenizer, {"▁a", "▁a"}), (Spellings{"a", " a", ""}));
    EXPECT_EQ(stream(tokenizer, {"▁a", "▁a"}, true), (Spellings{" a", " a", ""}));
  }
}

// The tokens are a, b, c, a space, "bc", "ab", "abc" and " cc".
constexpr std::string_view kRanks =
    "YQ== 0\nYg== 1\nYw== 2\nIA== 3\nYmM= 4\nYWI= 5\nYWJj 6\nIGNj 7\n";

TEST(Tiktoken, MergesByTheRankOfTheResult) {
  const Tokenizer tokenizer = value_or_throw(
      ModelFolder()
          .write("tiktoken.model", kRanks)
          .write("tokenizer_config.json",
                 R"({"added_tokens_decoder": {"9": {"content": "[EOS]", "special": true}}})")
          .load());
  const std::vector<TokenId> ids{6, 5, 7, 9, 8};
  EXPECT_EQ(tokenizer.encode("abcab cc[EOS]<|reserved_token_8|>").value(), ids);
  EXPECT_EQ(tokenizer.decode(ids, true), "abcab cc");
  EXPECT_EQ(tokenizer.size(), 8U + 256);
}

TEST(Tiktoken, ErrorsNameTheFile) {
  const auto complaint = [](std::string_view ranks) {
    const ModelFolder folder;
    folder.write("tiktoken.model", ranks).write("tokenizer_config.json", "{}");
    return folder.load().error().message;
  };
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "tiktoken.model: line 2", complaint("YQ== 0\n?? 1"));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "tokenizer_config.json: 'added", complaint(kRanks));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "tokenizer.json", ModelFolder().load().error().message);
}

}  // namespace
}  // namespace baton::tokenizer
