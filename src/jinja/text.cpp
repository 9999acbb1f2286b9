#include "text.h"

#include <algorithm>

namespace baton::jinja {

void Text::reserve(std::size_t capacity) {
  if (capacity <= bytes_.capacity()) return;
  capacity = std::max(capacity, 2 * bytes_.capacity());
  charge_.add(capacity - bytes_.capacity());
  bytes_.reserve(capacity);
}

void Text::append(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return;
  Budget::spend_on_bytes(bytes.size());
  const ByteRange range{bytes_.size(), bytes_.size() + bytes.size()};
  if (bytes.size() > room()) reserve(range.end);
  bytes_ += bytes;
  if (origin == Origin::user) mark_as_user_text(range);
}

void Text::append(const Value& string, std::string_view part) {
  while (!part.empty()) {
    const Run run = string.whole_text().first_run(part);
    append(run.bytes, run.origin);
    part.remove_prefix(run.bytes.size());
  }
}

void Text::append_repeated(const Value& string, std::size_t times) {
  if (string.text().empty()) return;
  // Refuses an absurd count at once, rather than when the memory has been filled.
  Budget::require_memory(times, string.text().size());
  for (; times > 0; --times) append(string);
}

Run Text::first_run(std::string_view part) const {
  if (origin_of_views_) return {part, *origin_of_views_};
  const std::size_t begin = part.data() - bytes_.data();
  const auto next = std::ranges::upper_bound(user_text_, begin, {}, &ByteRange::end);
  if (next == user_text_.end()) return {part, Origin::trusted};
  if (next->begin > begin) return {part.substr(0, next->begin - begin), Origin::trusted};
  return {part.substr(0, next->end - begin), Origin::user};
}

void Text::mark_as_user_text(ByteRange range) {
  if (!user_text_.empty() && user_text_.back().end == range.begin) {
    user_text_.back().end = range.end;
    return;
  }
  charge_.add(sizeof(ByteRange));
  user_text_.push_back(range);
}

Origin combined_origin(const Value& string) {
  if (string.text().empty()) return Origin::trusted;
  const Run first = string.whole_text().first_run(string.text());
  return first.bytes.size() < string.text().size() ? Origin::user : first.origin;
}

}  // namespace baton::jinja
