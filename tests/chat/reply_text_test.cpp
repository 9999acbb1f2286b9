#include "baton/chat/reply_text.h"

#include <random>

#include <gtest/gtest.h>

#include "support/temp_dir.h"

namespace baton::chat {
namespace {

using Pieces = std::vector<std::string>;

enum Token : TokenId { e, nd, bang_more, a, b, ab, lead_byte, tail_byte, end };

class TextOfAReply : public testing::Test {
 protected:
  static tokenizer::Tokenizer load() {
    const test::TempDir folder;
    // In a byte-level vocabulary, Ã and © are the two bytes of é.
    folder.write("tokenizer.json", R"({
      "added_tokens": [{"id": 8, "content": "<end>", "special": true}],
      "decoder": {"type": "ByteLevel"},
      "model": {"type": "BPE", "merges": [], "vocab":
        {"E": 0, "ND": 1, "!more": 2, "a": 3, "b": 4, "ab": 5, "Ã": 6, "©": 7}}})");
    return value_or_throw(tokenizer::Tokenizer::load(folder.path()));
  }

  // What each token releases, and then what the end does.
  Pieces pieces(const std::vector<TokenId>& tokens) {
    ReplyText text(tokenizer, options, sampling);
    Pieces out;
    for (const TokenId token : tokens) text.push(std::vector{token}, out.emplace_back());
    text.finish(out.emplace_back());
    counted = text.token_count();
    return out;
  }

  tokenizer::Tokenizer tokenizer = load();
  TextOptions options;
  generation::Sampling sampling;
  std::size_t counted = 0;
};

TEST_F(TextOfAReply, ShowsNothingOfAStopStringOrOfWhatFollows) {
  options.stop_strings = {"END!"};
  EXPECT_EQ(pieces({a, e, nd, bang_more, b}), (Pieces{"a", "", "", "", "", ""}));
  EXPECT_EQ(counted, 4U);
}

TEST_F(TextOfAReply, HoldsOnlyWhatCouldBecomeAStopString) {
  options.stop_strings = {"END!"};
  EXPECT_EQ(pieces({e, nd, a, e, e, nd}), (Pieces{"", "", "ENDa", "", "E", "", "END"}));
}

TEST_F(TextOfAReply, NeverSplitsACharacter) {
  options.stop_strings = {"éb"};
  EXPECT_EQ(pieces({lead_byte, tail_byte, a, lead_byte}), (Pieces{"", "", "éa", "", "\ufffd"}));
}

TEST_F(TextOfAReply, AStopTokenHasNoTextButCounts) {
  options.stop_strings = {"END!"};
  sampling.stop_token_ids = {b};
  EXPECT_EQ(pieces({e, b, a}), (Pieces{"", "E", "", ""}));
  EXPECT_EQ(counted, 2U);
}

TEST_F(TextOfAReply, NothingStopsItBeforeMinTokens) {
  options.stop_strings = {"a"};
  sampling.min_tokens = 2;
  EXPECT_EQ(pieces({a, a, b, a, b}), (Pieces{"a", "a", "b", "", "", ""}));
}

TEST_F(TextOfAReply, SpecialTokensAreShownOnlyOnRequest) {
  EXPECT_EQ(pieces({end}), (Pieces{"", ""}));
  options.skip_special_tokens = false;
  EXPECT_EQ(pieces({end}), (Pieces{"<end>", ""}));
}

TEST(StopMatcher, AgreesWithSearchingAllOfTheTextSoFar) {
  std::mt19937 random(1);
  const auto draw = [&](std::size_t size) {
    std::string text(size, 'a');
    for (char& c : text) c = "aab"[random() % 3];
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::string stop = draw(1 + random() % 8);
    StopMatcher matcher(stop);
    for (std::string text; text.size() < 40;) {
      const std::size_t before = text.size();
      const std::string piece = draw(random() % 5);
      text += piece;
      const std::size_t at = text.find(stop, before - std::min(before, stop.size() - 1));
      ASSERT_EQ(matcher.feed(piece), at == text.npos ? at : at + stop.size() - before);
      std::size_t partial = stop.size() - 1;
      while (!text.ends_with(stop.substr(0, partial))) --partial;
      ASSERT_EQ(matcher.partial_match(), partial) << text << " for " << stop;
    }
  }
}

TEST_F(TextOfAReply, OfStopStringsThatOneTokenCompletesTheEarliestWins) {
  options.stop_strings = {"D", "aEND"};
  EXPECT_EQ(pieces({b, a, e, nd}), (Pieces{"b", "", "", "", ""}));
}

TEST_F(TextOfAReply, EqualsCuttingTheWholeTextAtItsFirstStop) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<TokenId> tokens(random() % 12);
    for (TokenId& token : tokens) token = static_cast<TokenId>(a + random() % 3);
    std::string stop(1 + random() % 5, 'a');
    for (char& c : stop) c = "ab"[random() % 2];
    options.stop_strings = {stop};

    std::string joined;
    for (const std::string& piece : pieces(tokens)) joined += piece;
    const std::string whole = tokenizer.decode(tokens, true);
    ASSERT_EQ(joined, whole.substr(0, whole.find(stop))) << whole << " until " << stop;
  }
}

}  // namespace
}  // namespace baton::chat
