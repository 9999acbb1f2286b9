#pragma once

#include "prompt_format.h"

namespace baton::chat {

// How a prompt format can be told to think more or less: by a flag, by some of the usual words for
// an effort, or by a budget of tokens.
class ThinkingScale {
 public:
  // Tries each of them on the format.
  explicit ThinkingScale(const PromptFormat& format);

  // Puts what the client has asked for into the format's own terms.
  void fit(Conversation& conversation) const;

 private:
  void find_levels(const PromptFormat& format);
  std::optional<std::string_view> choose_effort(const Conversation& conversation,
                                                std::optional<std::string_view> asked,
                                                std::optional<bool> thinks) const;
  std::string_view nearest_level(std::string_view effort) const;

  std::vector<std::size_t> levels_;      // those that it tells apart, as places in the whole scale
  std::optional<std::string_view> off_;  // its word for no thinking
  bool is_off_by_default_ = false;
  bool has_lower_default_ = false;  // a word that it does not know gives less than any level
  bool refuses_other_words_ = false;
  bool follows_flags_ = false;
  bool reads_budget_ = false;
};

}  // namespace baton::chat
