#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "baton/base/json_fields.h"
#include "baton/base/text.h"

#include "unicode.h"

namespace baton::tokenizer {

// What a Split or a Replace looks for.
class Pattern {
 public:
  static Pattern literal(std::string text);
  // Runs on PCRE2's JIT. Matching throws if it hits PCRE2's limits.
  static Pattern regex(std::string_view source);
  // Matches runs of at most `max_count` members of `set`.
  static Pattern run_of(const CodeRanges& set, std::size_t max_count = 1);
  // Reads the field `pattern` of a component.
  static Pattern read(const JsonFields& component);

  template <class Visit>
  void for_each_match(std::string_view text, Visit visit) const;

 private:
  using Find = std::function<std::optional<ByteRange>(std::string_view text, std::size_t from)>;

  explicit Pattern(Find find) : find_(std::move(find)) {}
  std::optional<ByteRange> find_after(std::string_view text, ByteRange previous) const;

  Find find_;
};

template <class Visit>
void Pattern::for_each_match(std::string_view text, Visit visit) const {
  if (text.empty()) return;
  for (auto match = find_(text, 0); match; match = find_after(text, *match)) visit(*match);
}

}  // namespace baton::tokenizer
