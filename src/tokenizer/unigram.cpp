// SentencePiece's usual model, which takes the tokens whose scores have the highest sum.

#include <ranges>

#include "baton/base/budget.h"

#include "utf8.h"
#include "word_model.h"

namespace baton::tokenizer {
namespace {

// An unknown character scores this much below the worst token.
constexpr double kUnknownPenalty = 10;

class Unigram {
 public:
  Unigram(const JsonFields& model, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        unknown_(static_cast<TokenId>(
            model.required_integer("unk_id", 0, vocabulary.tokens().size() - 1))),
        falls_back_to_bytes_(model.boolean("byte_fallback").value_or(false)) {
    for (const Json& entry : model.array("vocab")) {
      const std::vector<Json> pair = entry.items();
      if (pair.size() != 2 || !pair[0].string() || !pair[1].number())
        model.reject("vocab", "must hold pairs of a token and its score");
      scores_.push_back(*pair[1].number());
      longest_ = std::max(longest_, pair[0].string()->size());
    }
    if (scores_.empty()) model.reject("vocab", "must be a list");
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
  }

  void operator()(std::string_view word, std::vector<TokenId>& ids) const {
    const std::vector<Step> best = find_paths(word);
    const std::size_t before = ids.size();
    for (std::size_t end = word.size(); end > 0;) {
      const TokenId id = best[end].id;
      std::size_t begin = best[end].begin;
      // Unknown characters in a row are one token.
      while (id == unknown_ && begin > 0 && best[begin].id == unknown_) begin = best[begin].begin;
      if (id == unknown_) {
        append_unknown_backwards(slice(word, {begin, end}), ids);
      } else {
        ids.push_back(id);
      }
      end = begin;
    }
    std::ranges::reverse(std::span(ids).subspan(before));
  }

 private:
  // The last token of the best way to spell the word up to some byte.
  struct Step {
    double score = 0;
    std::uint32_t begin = 0;
    TokenId id = kNoToken;
  };

  std::vector<Step> find_paths(std::string_view word) const {
    Budget::require_memory(word.size(), sizeof(Step));
    std::vector<Step> best(word.size() + 1);
    for (std::size_t begin = 0; begin < word.size(); begin += character_at(word, begin).size) {
      const auto offer = [&](std::size_t end, TokenId id, double score) {
        score += best[begin].score;
        if (best[end].id == kNoToken || score > best[end].score)
          best[end] = {score, static_cast<std::uint32_t>(begin), id};
      };
      const std::size_t first_end = begin + character_at(word, begin).size;
      const std::size_t last_end = std::min(word.size(), std::max(first_end, begin + longest_));
      Budget::spend((last_end - begin) / 8);
      for (std::size_t end = first_end; end <= last_end; ++end) {
        if (end > first_end && end < word.size() && is_continuation(word[end])) continue;
        if (const auto id = vocabulary_.find(slice(word, {begin, end}))) {
          offer(end, *id, scores_[*id]);
        } else if (end == first_end) {
          offer(end, unknown_, unknown_score_);
        }
      }
    }
    return best;
  }

  void append_unknown_backwards(std::string_view text, std::vector<TokenId>& ids) const {
    const std::size_t before = ids.size();
    const auto known = vocabulary_.find(text);
    for (const unsigned char byte : text | std::views::reverse) {
      const auto id = falls_back_to_bytes_ && !known
                          ? vocabulary_.find(fmt::format("<0x{:02X}>", byte))
                          : std::nullopt;
      if (!id) {
        ids.resize(before);
        return ids.push_back(known.value_or(unknown_));
      }
      ids.push_back(*id);
    }
  }

  Vocabulary vocabulary_;
  TokenId unknown_;
  bool falls_back_to_bytes_;
  std::vector<double> scores_;  // by id
  double unknown_score_ = 0;
  std::size_t longest_ = 0;  // in bytes
};

}  // namespace

WordModel read_unigram(const JsonFields& model, const Vocabulary& vocabulary) {
  return Unigram(model, vocabulary);
}

}  // namespace baton::tokenizer
