// Each shortcut is held equal to the plain way of doing the same, on seeded random input.

#include <map>
#include <random>
#include <thread>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "baton/base/helpers.h"
#include "baton/base/json_writer.h"
#include "baton/tokenizer/prefix_cache.h"

#include "byte_alphabet.h"
#include "model_folder.h"
#include "pattern.h"
#include "scanner.h"
#include "utf8.h"

namespace baton::tokenizer {
namespace {

using Strings = std::vector<std::string>;

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }

  std::string text(std::span<const std::string> parts, std::size_t count) {
    std::string text;
    while (count-- > 0) text += parts[below(parts.size())];
    return text;
  }

 private:
  std::mt19937 engine_;
};

struct PieceList final : PieceSink {
  void consume(std::span<const std::string_view> batch) override {
    for (const std::string_view piece : batch) pieces.emplace_back(piece);
  }

  Strings pieces;
};

Strings split_by_scanner(const Scanner& scanner, std::string_view text) {
  PieceList list;
  scanner.split(text, list);
  list.flush();
  return list.pieces;
}

Strings split_by_regex(const Pattern& regex, std::string_view text) {
  Strings pieces;
  std::size_t done = 0;
  const auto cut_at = [&](std::size_t end) {
    if (end > done) pieces.emplace_back(slice(text, {done, end}));
    done = end;
  };
  regex.for_each_match(text, [&](ByteRange match) {
    cut_at(match.begin);
    cut_at(match.end);
  });
  cut_at(text.size());
  return pieces;
}

// Drawn from a few parts at a time, so that rare neighbours meet and long runs occur.
std::string text_to_split(Random& random, bool only_ascii) {
  static const Strings ascii{" ",  " ",   "\n",  "\r",   "\t", "\v", "'", "'s",  "'T",   "'ll",
                             "'r", "'Re", "'vE", "'d",   "'m", "a",  "Z", "e",   "word", "1",
                             "23", "/",   ".",   "\x7f", "_",  "{",  "@", "\x1c"};
  static const Strings others{"é",  "É",  "ǅ",      "ʰ",      "'ſ",     "\u0301",
                              "中", "々", "〇",     "⺀",     "ひ",     "½",
                              "。", "😀", "\u00a0", "\u0085", "\u200b", "\U00016ff0"};
  Strings parts;
  for (std::size_t count = 2 + random.below(10); count > 0; --count) {
    parts.push_back(random.text(only_ascii || random.below(3) > 0 ? ascii : others, 1));
  }
  if (!only_ascii) append_utf8(0xe000 + random.below(0x24000), parts.emplace_back());
  return random.text(parts, random.below(150));
}

TEST(Scanner, SplitsAsItsRegexDoes) {
  Random random(1);
  for (const auto& [source, rules] : known_patterns()) {
    SCOPED_TRACE(source);
    const Pattern regex = Pattern::regex(source);
    const Scanner fastest(rules);
    const Scanner portable(rules, nullptr);
    for (int round = 0; round < 1000; ++round) {
      const std::string text = text_to_split(random, round % 2 == 0);
      const Strings expected = split_by_regex(regex, text);
      ASSERT_EQ(split_by_scanner(portable, text), expected);
      ASSERT_EQ(split_by_scanner(fastest, text), expected);
    }
  }
}

TEST(Scanner, EachSideOfASpaceBetweenAsciiLettersSplitsAsItDoesAlone) {
  Random random(2);
  for (const auto& [source, rules] : known_patterns()) {
    const Pattern regex = Pattern::regex(source);
    for (int round = 0; round < 300; ++round) {
      const std::string left = text_to_split(random, false) + "sZ"[round % 2];
      const std::string right = (round % 3 == 0 ? " Z" : " s") + text_to_split(random, false);
      Strings apart = split_by_regex(regex, left);
      std::ranges::move(split_by_regex(regex, right), std::back_inserter(apart));
      ASSERT_EQ(split_by_regex(regex, left + right), apart) << source;
    }
  }
}

// A byte-level model with random merges, which may cut through characters and rank out of order.
class RandomModel {
 public:
  static inline const Strings letters{"a", "b", " ", "é", "中", "一"};

  RandomModel(Random& random, bool ignore_merges) : ignore_merges_(ignore_merges) {
    for (int byte = 0; byte < 256; ++byte) add_token(std::string(1, static_cast<char>(byte)));
    for (int round = 0; round < 40; ++round) {
      const Strings symbols = merge(random.text(letters, 3));
      if (symbols.size() < 2) continue;
      const std::size_t at = random.below(symbols.size() - 1);
      const std::size_t rank = random.below(4) == 0 ? 0 : merges_.size();
      merges_.emplace(merges_.begin() + static_cast<int>(rank), symbols[at], symbols[at + 1]);
      add_token(symbols[at] + symbols[at + 1]);
    }
    for (const std::string& letter : letters) add_token(letter + letter);
  }

  // `fields` are more of the file's, each followed by a comma.
  Tokenizer load(std::string_view fields = "") const {
    const auto quote = [](std::string_view token) {
      const std::string spelling = spell_bytes(token);
      return fmt::format(R"("{}{}")", token == "\"" || token == "\\" ? "\\" : "", spelling);
    };
    Strings vocab;
    for (const auto& [token, id] : ids_) vocab.push_back(fmt::format("{}: {}", quote(token), id));
    Strings merges;
    for (const auto& [a, b] : merges_)
      merges.push_back(fmt::format("[{}, {}]", quote(a), quote(b)));
    return value_or_throw(load_json(
        fmt::format(R"({{{} "model": {{"vocab": {{{}}}, "merges": [{}], "ignore_merges": {}}}}})",
                    fields, fmt::join(vocab, ","), fmt::join(merges, ","), ignore_merges_)));
  }

  std::vector<TokenId> encode(const std::string& piece) const {
    if (ignore_merges_ && ids_.contains(piece)) return {ids_.at(piece)};
    std::vector<TokenId> ids;
    for (const std::string& symbol : merge(piece)) ids.push_back(ids_.at(symbol));
    return ids;
  }

 private:
  void add_token(const std::string& token) { ids_.emplace(token, ids_.size()); }

  bool merge_best_pair(Strings& symbols) const {
    for (const auto& [left, right] : merges_) {
      for (auto at = symbols.begin(); at + 1 < symbols.end(); ++at) {
        if (at[0] != left || at[1] != right) continue;
        at[0] += right;
        symbols.erase(at + 1);
        return true;
      }
    }
    return false;
  }

  Strings merge(std::string_view piece) const {
    Strings symbols;
    for (const char byte : piece) symbols.emplace_back(1, byte);
    while (merge_best_pair(symbols)) {
    }
    return symbols;
  }

  bool ignore_merges_;
  std::map<std::string, TokenId> ids_;
  std::vector<std::pair<std::string, std::string>> merges_;
};

TEST(Bpe, CutsAndCachesGiveTheIdsOfPlainMerging) {
  Random random(2);
  for (int round = 0; round < 30; ++round) {
    const RandomModel model(random, round % 2 == 0);
    const Tokenizer tokenizer = model.load(
        R"("pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false},)");
    for (int count = 0; count < 40; ++count) {
      const auto letters = std::span(RandomModel::letters).last(1 + random.below(6));
      const std::string piece = random.text(letters, 1 + random.below(count < 3 ? 80 : 10));
      ASSERT_EQ(tokenizer.encode(piece).value(), model.encode(piece)) << piece;
    }
    // Runs of one byte have keys of their own. Each comes twice, and once with another end.
    for (std::size_t count = 14; count < 68; count += 1 + random.below(3)) {
      const std::string run(count, random.below(2) == 0 ? 'a' : 'b');
      for (const std::string& piece : {run, run + "a", run + "b", run})
        ASSERT_EQ(tokenizer.encode(piece).value(), model.encode(piece)) << piece;
    }
  }
}

// Has added tokens that contain each other or swallow spaces, and treats the start apart.
class Conversation : public testing::Test {
 protected:
  static constexpr std::size_t kRoomy = 1 << 24;

  static std::string turns(Random& random, std::size_t count) {
    static const Strings marks{"<a>", "<a><b>", "<b>", " <c> ", "<a", "><n>"};
    std::string text;
    while (count-- > 0) {
      text += random.text(RandomModel::letters, random.below(1000)) + random.text(marks, 2);
    }
    return text;
  }

  void expect_cold_ids_as_it_changes(PrefixCache& cache, unsigned seed) const {
    Random random(seed);
    std::string text = history_;
    std::vector<ByteRange> plain;
    for (int round = 0; round < 40; ++round) {
      const std::size_t mark = text.find('<', random.below(text.size()));
      const std::size_t change = mark == std::string::npos ? 0 : random.below(6);
      if (change == 1) text.resize(mark + 2);
      if (change == 2) text.insert(0, "<b>");
      if (change == 3) plain = {{mark, mark + 1 + random.below(2000)}};
      if (change == 4) text[mark] = 'a';
      text += turns(random, 4);
      ASSERT_EQ(cache.encode(text, plain, "").value().to_vector(),
                tokenizer_.encode(text, plain).value());
    }
  }

  Random random_{3};
  const std::string history_ = turns(random_, 60);
  const Tokenizer tokenizer_ = RandomModel(random_, false).load(R"(
      "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
          {"type": "Metaspace", "replacement": "é", "prepend_scheme": "first"},
          {"type": "ByteLevel", "add_prefix_space": false}]},
      "added_tokens": [
          {"content": "<a>", "special": true}, {"content": "<a><b>", "special": true},
          {"content": "<b>", "normalized": false, "single_word": true},
          {"content": "<c>", "special": true, "lstrip": true, "rstrip": true},
          {"content": "<n>", "special": true, "normalized": true}],)");
};

TEST_F(Conversation, TheCacheGivesTheIdsOfAColdRunOnEveryThread) {
  for (const std::size_t max_bytes : {std::size_t{0}, std::size_t{100'000}, kRoomy}) {
    PrefixCache cache(tokenizer_, max_bytes);
    {
      const std::jthread other([&] { expect_cold_ids_as_it_changes(cache, 4); });
      expect_cold_ids_as_it_changes(cache, 5);
    }
    EXPECT_LE(cache.stats().held_bytes, max_bytes);
  }
}

TEST_F(Conversation, APromptsEndGivesTheIdsOfTheWholeWhateverFollowsWhatIsSettled) {
  PrefixCache cache(tokenizer_, kRoomy);
  std::size_t skipped_bytes = 0;
  for (int round = 0; round < 60; ++round) {
    // The end of a chunk is where the next bytes matter most.
    const std::string first = std::string(8200, 'a') + turns(random_, 1);
    const std::size_t settled = first.size() + random_.below(2) * 12;
    const std::string common = first + std::string(settled - first.size(), " b"[round % 2]);
    PrefixCache::Begun begun;
    cache.encode_rest(begun, common + "a<a>", {}, "", settled);
    skipped_bytes += begun.offset;
    for (const char* more : {"<b>", " a", "a", "><b>"}) {
      const std::size_t dropped = std::max<std::size_t>(begun.offset, 1) - 1;
      PrefixCache::Begun next{begun.prefix, cache.recall(begun.prefix).value(),
                              begun.offset - dropped};
      ASSERT_EQ(cache.encode_rest(next, common.substr(dropped) + more, {}, "", 0).to_vector(),
                tokenizer_.encode(common + more).value());
    }
  }
  EXPECT_GT(skipped_bytes, 10 * 8200U);
}

TEST_F(Conversation, APrefixIsNotRecalledOnceAChunkOfItHasBeenDropped) {
  PrefixCache cache(tokenizer_, 4 << 20);
  PrefixCache::Begun begun;
  cache.encode_rest(begun, history_, {}, "ours", history_.size());
  ASSERT_FALSE(begun.prefix.chunks.empty());
  for (int other = 0; other < 10; ++other)
    EXPECT_TRUE(cache.encode(history_, {}, std::to_string(other)));
  EXPECT_FALSE(cache.recall(begun.prefix));
}

TEST_F(Conversation, HelpersChangeNoIdWhetherOrNotATextMayBeCut) {
  const auto split_by = [&](std::string_view regex) {
    std::string quoted;
    append_json_string(quoted, regex);
    return RandomModel(random_, false)
        .load(fmt::format(R"("normalizer": {{"type": "NFC"}},
        "added_tokens": [{{"content": "<a>", "special": true}}],
        "pre_tokenizer": {{"type": "Sequence", "pretokenizers": [
            {{"type": "Split", "pattern": {{"Regex": {}}}}},
            {{"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}}]}},)",
                          quoted));
  };
  std::vector<std::jthread> threads;
  const Helpers helpers([&](std::function<void()> job) {
    threads.emplace_back(std::move(job));
    return true;
  });
  const auto expect_the_same_ids = [&](const Tokenizer& tokenizer) {
    static const Strings parts{"a", "b", "a", "b", " ", " ", "'s", "\n", "e\u0301", "1"};
    const std::string text = history_ + "<a>" + random_.text(parts, 100'000) + "<a>" +
                             std::string(200'000, '\n') + random_.text(parts, 50'000);
    EXPECT_EQ(PrefixCache(tokenizer, kRoomy).encode(text, {}, "").value().to_vector(),
              tokenizer.encode(text).value());
    EXPECT_FALSE(std::exchange(threads, {}).empty());
  };
  for (const KnownPattern& pattern : known_patterns()) expect_the_same_ids(split_by(pattern.regex));
  expect_the_same_ids(split_by("[^\n]+"));
  expect_the_same_ids(tokenizer_);
}

TEST_F(Conversation, HistoryIsReusedOnlyUnderItsOwnSalt) {
  PrefixCache cache(tokenizer_, kRoomy);
  const PromptIds ours = cache.encode(history_, {}, "ours").value();
  EXPECT_NE(cache.encode(history_, {}, "theirs").value().segments()[0], ours.segments()[0]);
  EXPECT_EQ(cache.stats().reused_bytes, 0U);
  const PromptIds next = cache.encode(history_ + turns(random_, 1), {}, "ours").value();
  EXPECT_EQ(next.segments()[0], ours.segments()[0]);
  EXPECT_GT(cache.stats().reused_bytes, history_.size() * 3 / 4);
}

TEST_F(Conversation, ShortTurnsAreNotTokenizedAgainWithEveryLaterOne) {
  PrefixCache cache(tokenizer_, kRoomy);
  std::string text;
  std::size_t sent_bytes = 0;
  for (int turn = 0; turn < 100; ++turn) {
    sent_bytes += (text += random_.text(RandomModel::letters, 200) + "<a>").size();
    ASSERT_EQ(cache.encode(text, {}, "").value().to_vector(), tokenizer_.encode(text).value());
  }
  EXPECT_LT(sent_bytes - cache.stats().reused_bytes, 4 * text.size());
}

TEST_F(Conversation, OneOffPromptsTakeAnEighthAndPushNoConversationOut) {
  constexpr std::size_t kMaxBytes = 8 << 20;
  PrefixCache cache(tokenizer_, kMaxBytes);
  const auto reused_after_a_flood = [&](const std::string& round) {
    for (std::size_t sent = 0; sent < 2 << 20; sent += history_.size())
      EXPECT_TRUE(cache.encode(history_, {}, round + std::to_string(sent)));
    const std::size_t before = cache.stats().reused_bytes;
    EXPECT_TRUE(cache.encode(history_, {}, "ours"));
    return cache.stats().reused_bytes - before;
  };
  EXPECT_EQ(reused_after_a_flood("a"), 0U);
  EXPECT_LE(cache.stats().held_bytes, kMaxBytes / 8);
  // Its first turn is gone by the second, which is known as a repeat all the same.
  EXPECT_EQ(reused_after_a_flood("b"), 0U);
  // A flood overwrites a fifth of what marks a repeat, at random, so some chunks need more turns.
  for (const char* round : {"c", "d", "e", "f"}) reused_after_a_flood(round);
  EXPECT_GT(reused_after_a_flood("g"), history_.size() / 2);
}

TEST_F(Conversation, AMessageOfMoreThanAnEighthIsKeptOnlyWhenItComesAgain) {
  constexpr std::size_t kMaxBytes = 1 << 20;
  PrefixCache cache(tokenizer_, kMaxBytes);
  // With its ids it takes several times that.
  const std::string text = std::string(kMaxBytes / 16, 'a') + "<a>";
  ASSERT_TRUE(cache.encode(text, {}, ""));
  EXPECT_EQ(cache.stats().held_bytes, 0U);
  ASSERT_TRUE(cache.encode(text, {}, ""));
  EXPECT_GT(cache.stats().held_bytes, kMaxBytes / 8);
}

}  // namespace
}  // namespace baton::tokenizer
