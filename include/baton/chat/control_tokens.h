#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace baton::chat {

// The spellings of the tokens that give a prompt its structure.
class ControlTokens {
 public:
  ControlTokens() = default;
  // The spellings must outlive it.
  explicit ControlTokens(std::vector<std::string_view> spellings);

  // For each one in `text`, the offset after its first character. Whatever is put there breaks it.
  std::vector<std::size_t> find_breaks(std::string_view text) const;
  // `text` with a zero-width space at each of those.
  std::string broken_in(std::string_view text) const {
    return with_breaks(text, find_breaks(text));
  }
  // `breaks` are sorted offsets in `text`.
  static std::string with_breaks(std::string_view text, std::span<const std::size_t> breaks);

 private:
  bool begins_with_one(std::string_view text) const;

  std::vector<std::string_view> sorted_;  // none begins with another
  std::array<bool, 256> first_bytes_{};
};

// Whether an added token that is not marked special looks like a marker all the same. Words, white
// space and the likes of HTML's <table> do not.
bool looks_like_a_marker(std::string_view spelling);
// Whether it has no punctuation, and so is text wherever it stands.
bool is_words_or_space(std::string_view spelling);

}  // namespace baton::chat
