#include "reply/pieces.h"

#include <algorithm>
#include <array>

#include "baton/base/text.h"

namespace baton::chat::pieces {
namespace {

constexpr auto kTagStarts = std::to_array<std::string_view>({"<", "[", "◁", "⟦", "«"});
constexpr auto kTagEnds = std::to_array<std::string_view>({">", "]", "▷", "⟧", "»"});

bool starts_a_tag(std::string_view text) {
  return std::ranges::any_of(kTagStarts, [&](auto start) { return text.starts_with(start); });
}

bool ends_a_tag(std::string_view text) {
  return std::ranges::any_of(kTagEnds, [&](auto end) { return text.ends_with(end); });
}

bool is_boundary(std::string_view text, std::size_t at) {
  return at == 0 || at == text.size() || text[at - 1] == '\n' || starts_a_tag(text.substr(at)) ||
         ends_a_tag(text.substr(0, at));
}

}  // namespace

std::string_view common_start(std::string_view one, std::string_view other) {
  std::size_t size = std::ranges::mismatch(one, other).in1 - one.begin();
  while (!is_boundary(one, size) && !is_boundary(other, size)) --size;
  return one.substr(0, size);
}

std::string_view common_end(std::string_view one, std::string_view other) {
  std::size_t size =
      std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first - one.rbegin();
  while (!is_boundary(one, one.size() - size) || !is_boundary(other, other.size() - size)) --size;
  return one.substr(one.size() - size);
}

std::string_view first(std::string_view text) {
  std::size_t at = std::min(text.find_first_not_of(kWhiteSpace), text.size());
  if (at < text.size()) ++at;
  while (!is_boundary(text, at)) ++at;
  return text.substr(0, text.find_first_not_of(kWhiteSpace, at));
}

std::string_view from_last_tag(std::string_view text) {
  for (std::size_t at = text.size(); at-- > 0;) {
    if (starts_a_tag(text.substr(at))) return text.substr(at);
  }
  return "";
}

bool is_tag(std::string_view text) {
  text = trimmed(text);
  return text.size() > 2 && starts_a_tag(text) && ends_a_tag(text) && first(text) == text;
}

}  // namespace baton::chat::pieces
