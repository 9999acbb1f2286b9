#include "baton/chat/control_tokens.h"

#include <algorithm>
#include <cctype>

#include <utf8proc.h>

#include "baton/base/budget.h"
#include "baton/base/text.h"

namespace baton::chat {
namespace {

bool is_like_html(std::string_view tag) {
  if (!tag.starts_with('<') || !tag.ends_with('>')) return false;
  tag.remove_prefix(tag.starts_with("</") ? 2 : 1);
  tag.remove_suffix(1);
  return std::ranges::all_of(
      tag, [](unsigned char byte) { return std::islower(byte) != 0 || std::isdigit(byte) != 0; });
}

}  // namespace

ControlTokens::ControlTokens(std::vector<std::string_view> spellings) {
  std::ranges::sort(spellings);
  for (const std::string_view spelling : spellings) {
    if (spelling.empty() || (!sorted_.empty() && spelling.starts_with(sorted_.back()))) continue;
    sorted_.push_back(spelling);
    first_bytes_[static_cast<unsigned char>(spelling[0])] = true;
  }
}

bool ControlTokens::begins_with_one(std::string_view text) const {
  Budget::spend(2);
  const auto after = std::ranges::upper_bound(sorted_, text);
  return after != sorted_.begin() && text.starts_with(*std::prev(after));
}

std::vector<std::size_t> ControlTokens::find_breaks(std::string_view text) const {
  Budget::spend_on_bytes(text.size());
  std::vector<std::size_t> breaks;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!first_bytes_[static_cast<unsigned char>(text[at])] || !begins_with_one(text.substr(at)))
      continue;
    std::size_t next = at + 1;
    while (next < text.size() && is_continuation(text[next])) ++next;
    breaks.push_back(next);
  }
  return breaks;
}

std::string ControlTokens::with_breaks(std::string_view text, std::span<const std::size_t> breaks) {
  constexpr std::string_view kZeroWidthSpace = "\u200b";
  std::string broken;
  std::size_t done = 0;
  for (const std::size_t at : breaks) {
    broken.append(text.substr(done, at - done)).append(kZeroWidthSpace);
    done = at;
  }
  return broken.append(text.substr(done));
}

bool looks_like_a_marker(std::string_view spelling) {
  const std::string_view core = trimmed(spelling);
  if (core.size() < 3) return false;
  const auto is_between = [&](std::string_view open, std::string_view close) {
    return core.starts_with(open) && core.ends_with(close);
  };
  return (is_between("<", ">") && !is_like_html(core)) || is_between("[", "]") ||
         is_between("｜", "｜");
}

bool is_words_or_space(std::string_view spelling) {
  // SentencePiece writes a space so.
  constexpr std::string_view kSpace = "▁";
  while (spelling.starts_with(kSpace)) spelling.remove_prefix(kSpace.size());
  while (!spelling.empty()) {
    utf8proc_int32_t code = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(spelling.data()),
                                       std::ssize(spelling), &code);
    if (size < 0) return false;
    // Letters, marks, numbers and separators.
    const bool is_text = std::string_view("LMNZ").contains(utf8proc_category_string(code)[0]);
    if (!is_text && std::isspace(static_cast<unsigned char>(spelling[0])) == 0) return false;
    spelling.remove_prefix(size);
  }
  return true;
}

}  // namespace baton::chat
