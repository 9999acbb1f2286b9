// BERT's model, which takes the longest token that fits, from left to right.

#include "baton/base/budget.h"

#include "utf8.h"
#include "word_model.h"

namespace baton::tokenizer {
namespace {

class WordPiece {
 public:
  WordPiece(const JsonFields& model, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        prefix_(model.string("continuing_subword_prefix").value_or("##")),
        max_characters_(model.integer("max_input_chars_per_word", 0).value_or(100)) {
    const auto unknown = vocabulary.find(model.string("unk_token").value_or("[UNK]"));
    if (!unknown) model.reject("unk_token", "is not in the vocabulary");
    unknown_ = *unknown;
    for (TokenId id = 0; id < vocabulary.tokens().size(); ++id)
      longest_ = std::max(longest_, vocabulary.tokens()[id].size());
  }

  void operator()(std::string_view word, std::vector<TokenId>& ids) const {
    const std::size_t before = ids.size();
    const std::size_t characters = word.size() - std::ranges::count_if(word, is_continuation);
    if (characters <= max_characters_ && spell(word, ids)) return;
    ids.resize(before);
    ids.push_back(unknown_);
  }

 private:
  bool spell(std::string_view word, std::vector<TokenId>& ids) const {
    std::string token;
    for (std::string_view prefix; !word.empty(); prefix = prefix_) {
      token.assign(prefix).append(word.substr(0, longest_));
      Budget::spend(token.size() / 2);
      std::optional<TokenId> id;
      while (token.size() > prefix.size() && !(id = vocabulary_.find(token))) token.pop_back();
      if (!id) return false;
      ids.push_back(*id);
      word.remove_prefix(token.size() - prefix.size());
    }
    return true;
  }

  Vocabulary vocabulary_;
  std::string prefix_;
  std::size_t max_characters_;
  std::size_t longest_ = 0;  // in bytes
  TokenId unknown_ = 0;
};

}  // namespace

WordModel read_word_piece(const JsonFields& model, const Vocabulary& vocabulary) {
  return WordPiece(model, vocabulary);
}

}  // namespace baton::tokenizer
