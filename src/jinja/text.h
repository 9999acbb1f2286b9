#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/text.h"
#include "baton/jinja/template.h"
#include "baton/jinja/value.h"

#include "budget.h"
#include "unicode.h"

namespace baton::jinja {

// A stretch of text with one origin.
struct Run {
  std::string_view bytes;
  Origin origin = Origin::trusted;
};

// A growing string that remembers which of its bytes are users' text. Every string is built
// through this class, so no operation can lose an origin or escape the memory limit.
class Text {
 public:
  Text() = default;
  // Stands for all the views of that origin, whose bytes lie elsewhere.
  explicit Text(Origin of_views) : origin_of_views_(of_views) {}

  std::string_view bytes() const { return bytes_; }
  // How much can be appended without moving the bytes.
  std::size_t room() const { return bytes_.capacity() - bytes_.size(); }
  void reserve(std::size_t capacity);

  void append(std::string_view bytes, Origin origin = Origin::trusted);
  void append(const Value& string) { append(string, string.text()); }
  // `part` lies within the string.
  void append(const Value& string, std::string_view part);
  void append_repeated(const Value& string, std::size_t times);

  // Appends a string, with `rewrite(character)` in place of each character whose first byte
  // `keeps` rejects. A replacement has the origin of what it replaces.
  template <class Keeps, class Rewrite>
  void append_rewritten(const Value& string, Keeps keeps, Rewrite rewrite);

  // The longest start of `part`, which lies within this text, that has one origin.
  Run first_run(std::string_view part) const;

  std::span<const ByteRange> user_text() const { return user_text_; }
  // No value may refer to it.
  void clear() {
    bytes_.clear();
    user_text_.clear();
  }

  Rendered finish() && { return {std::move(bytes_), std::move(user_text_)}; }

 private:
  void mark_as_user_text(ByteRange range);

  std::string bytes_;
  std::vector<ByteRange> user_text_;
  std::optional<Origin> origin_of_views_;
  MemoryCharge charge_{origin_of_views_ ? 0 : kEmptyValueBytes};
};

// `user` if any of the string is.
Origin combined_origin(const Value& string);

template <class Keeps, class Rewrite>
void Text::append_rewritten(const Value& string, Keeps keeps, Rewrite rewrite) {
  for (std::string_view rest = string.text(); !rest.empty();) {
    auto [run, origin] = string.whole_text().first_run(rest);
    rest.remove_prefix(run.size());
    while (!run.empty()) {
      std::size_t kept = 0;
      while (kept < run.size() && keeps(static_cast<unsigned char>(run[kept]))) ++kept;
      append(run.substr(0, kept), origin);
      run.remove_prefix(kept);
      if (!run.empty()) append(rewrite(take_character(run)), origin);
    }
  }
}

}  // namespace baton::jinja
