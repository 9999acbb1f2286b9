#include "normal_form.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include <utf8proc.h>

#include "utf8.h"

namespace baton::tokenizer {
namespace {

// U+FDFA has the longest decomposition.
constexpr std::size_t kMaxDecomposition = 18;

CodeRanges unstable_characters(bool composed, bool compatibility) {
  if (composed && !compatibility) return ranges_of(CharacterSet::nfc_unstable);
  return ranges_of(CharacterSet::normalizable) & CodeRanges(0x80, kMaxCodePoint);
}

std::size_t skip_ascii(std::string_view text, std::size_t at) {
  for (std::array<std::uint64_t, 2> words{}; at + sizeof words <= text.size(); at += sizeof words) {
    std::memcpy(words.data(), &text[at], sizeof words);
    if (((words[0] | words[1]) & 0x8080808080808080) != 0) break;
  }
  while (at < text.size() && byte_at(text, at) < 0x80) ++at;
  return at;
}

int combining_class(std::int32_t code) {
  return utf8proc_get_property(code)->combining_class;
}

void sort_by_class(std::span<std::int32_t> marks) {
  std::multimap<int, std::int32_t> sorted;  // which keeps equals in their order
  for (const std::int32_t mark : marks) sorted.emplace(combining_class(mark), mark);
  auto out = marks.begin();
  for (const auto& entry : sorted) *out++ = entry.second;
}

// utf8proc's own reordering is quadratic in the length of a run of marks.
void order_marks(std::vector<std::int32_t>& codes) {
  for (auto run = codes.begin(); run != codes.end();) {
    const auto run_end = std::ranges::find(run + 1, codes.end(), 0, combining_class);
    if (!std::ranges::is_sorted(run, run_end, {}, combining_class)) sort_by_class({run, run_end});
    run = run_end;
  }
}

}  // namespace

NormalForm::NormalForm(bool composed, bool compatibility)
    : composed_(composed),
      compatibility_(compatibility),
      normalizable_(ranges_of(CharacterSet::normalizable)),
      unstable_(unstable_characters(composed, compatibility)) {}

void NormalForm::operator()(Rewriter& rewriter) const {
  const std::string_view text = rewriter.text();
  for (std::size_t at = find_unstable(text, 0); at < text.size();) {
    ByteRange run{at, unstable_.skip(text, at)};
    if (at > 0) {
      const std::size_t base = previous_start(text, at);
      if (normalizable_.contains(character_at(text, base).code)) run.begin = base;
    }
    const std::string_view original = slice(text, run);
    const std::string normalized = normalize(original);
    if (normalized != original) rewriter.replace(run, normalized);
    at = find_unstable(text, run.end);
  }
}

std::size_t NormalForm::find_unstable(std::string_view text, std::size_t at) const {
  while (at < text.size()) {
    const Character character = character_at(text, at);
    if (unstable_.contains(character.code)) break;
    at = character.code < 0x80 ? skip_ascii(text, at) : at + character.size;
  }
  return at;
}

std::vector<std::int32_t> NormalForm::decompose(std::string_view text) const {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility_ ? UTF8PROC_COMPAT : 0));
  std::vector<std::int32_t> codes;
  codes.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    std::array<std::int32_t, kMaxDecomposition> parts{};
    const auto count = utf8proc_decompose_char(static_cast<std::int32_t>(character.code),
                                               parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    at += character.size;
  }
  return codes;
}

std::string NormalForm::normalize(std::string_view text) const {
  std::vector<std::int32_t> codes = decompose(text);
  order_marks(codes);
  if (composed_) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  }
  std::string normalized;
  for (const std::int32_t code : codes) append_utf8(code, normalized);
  return normalized;
}

}  // namespace baton::tokenizer
