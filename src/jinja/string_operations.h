#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "baton/jinja/value.h"

#include "containers.h"

// The string operations that filters, methods and operators share. All of them keep origins.
namespace baton::jinja {

enum class Side { left, right, both };

// A byte offset, or npos.
std::size_t find_first(std::string_view text, std::string_view needle);
std::size_t find_from(Side side, std::string_view text, std::string_view needle);

// Strips white space when `characters` is None.
Value strip(const Value& string, const Value& characters, Side side);
// A negative `count` replaces every occurrence.
Value replace(const Value& string, const Value& old, const Value& replacement, std::int64_t count);
// Splits at white space when `separator` is None. The cuts are counted from the given side, and
// a negative `max_cuts` is no limit.
List split(const Value& string, const Value& separator, std::int64_t max_cuts, Side from);
// The lines, with their line breaks.
List split_lines(const Value& string);
std::string_view without_line_break(std::string_view line);
// Prints the items that are not strings.
Value join(std::span<const Value> items, const Value& separator);
// Adds `fill` on a side until the string is `width` characters long.
Value pad(const Value& string, std::int64_t width, const Value& fill, Side side);
// One level of indentation, given as a string or as a number of spaces.
Value indentation(const Value& width);

Value to_lower(const Value& string);
Value to_upper(const Value& string);
Value to_folded(const Value& string);
Value swap_case(const Value& string);
Value capitalize(const Value& string);
// Python starts a word after anything that has no case, and Jinja after a space, dash or bracket.
Value python_title(const Value& string);
Value jinja_title(const Value& string);

// Python's islower and isupper.
bool is_all_lower(std::string_view text);
bool is_all_upper(std::string_view text);

// Gives markup, and leaves markup as it is.
Value escape_html(const Value& string);

}  // namespace baton::jinja
