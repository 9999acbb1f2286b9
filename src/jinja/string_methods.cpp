#include <algorithm>
#include <array>

#include "access.h"
#include "builtins.h"
#include "format.h"
#include "operators.h"
#include "string_operations.h"
#include "unicode.h"

namespace baton::jinja {
namespace {

// The part of a string that the `start` and `end` arguments of a search leave.
std::string_view window(const Value& string, const Parameter& start, const Parameter& end) {
  if (!start.is_set() && !end.is_set()) return string.text();
  return get_slice(string, start.value_or_none(), end.value_or_none(), Value::none()).text();
}

bool has_affix(std::string_view text, const Value& affix, Side side) {
  if (!affix.is_string()) throw_invalid("a prefix or suffix cannot be {}", affix.type_name());
  Budget::spend_on_bytes(affix.text().size());
  return side == Side::left ? text.starts_with(affix.text()) : text.ends_with(affix.text());
}

template <Side At>
Value matches_affix(const Value& subject, const Arguments& arguments) {
  const auto [affixes, start, end] = arguments.bind("affix", "start", "end");
  const std::string_view text = window(subject, start, end);
  const auto matches = [&](const Value& affix) { return has_affix(text, affix, At); };
  if (!affixes.value().is(Kind::tuple)) return Value::boolean(matches(affixes.value()));
  return Value::boolean(std::ranges::any_of(affixes.value().items(), matches));
}

template <Side At>
Value remove_affix(const Value& subject, const Arguments& arguments) {
  const auto [affix] = arguments.bind("affix");
  const std::string_view text = subject.text();
  const std::size_t size = has_affix(text, affix.value(), At) ? affix.value().text().size() : 0;
  return subject.substring(text.substr(At == Side::left ? size : 0, text.size() - size));
}

template <Side From>
Value find(const Value& subject, const Arguments& arguments) {
  const auto [needle, start, end] = arguments.bind("sub", "start", "end");
  const std::string_view text = window(subject, start, end);
  const std::size_t at = find_from(From, text, needle.string().text());
  if (at == kNotFound) return Value::integer(-1);
  const std::string_view before(subject.text().begin(), text.begin() + at);
  return Value::integer(static_cast<std::int64_t>(count_characters(before)));
}

template <Side From>
Value index(const Value& subject, const Arguments& arguments) {
  Value position = find<From>(subject, arguments);
  if (position.as_integer() < 0) throw_invalid("the substring is not found");
  return position;
}

Value count(const Value& subject, const Arguments& arguments) {
  const auto [needle, start, end] = arguments.bind("sub", "start", "end");
  const Value text = subject.substring(window(subject, start, end));
  const std::size_t matches = needle.string().text().empty()
                                  ? length(text) + 1
                                  : split(text, needle.string(), -1, Side::left).size() - 1;
  return Value::integer(static_cast<std::int64_t>(matches));
}

template <Side At>
Value strip_method(const Value& subject, const Arguments& arguments) {
  const auto [characters] = arguments.bind("chars");
  return strip(subject, characters.value_or_none(), At);
}

template <Side From>
Value split_method(const Value& subject, const Arguments& arguments) {
  const auto [separator, max_cuts] = arguments.bind("sep", "maxsplit");
  return Value(split(subject, separator.value_or_none(), max_cuts.integer_or(-1), From));
}

template <Side From>
Value partition(const Value& subject, const Arguments& arguments) {
  const auto [separator] = arguments.bind("sep");
  const List pieces = split(subject, separator.string(), 1, From);
  if (pieces.size() == 1) {
    const Value empty = Value::string("");
    return From == Side::left ? make_tuple({subject, empty, empty})
                              : make_tuple({empty, empty, subject});
  }
  // The middle is cut from the subject, since that decides its origin.
  const std::string_view middle =
      subject.text().substr(pieces.items()[0].text().size(), separator.string().text().size());
  return make_tuple({pieces.items()[0], subject.substring(middle), pieces.items()[1]});
}

Value splitlines(const Value& subject, const Arguments& arguments) {
  const auto [keep_ends] = arguments.bind("keepends");
  const List whole_lines = split_lines(subject);
  List lines;
  for (const Value& line : whole_lines.items()) {
    lines.add(keep_ends.flag() ? line : line.substring(without_line_break(line.text())));
  }
  return Value(std::move(lines));
}

Value replace_method(const Value& subject, const Arguments& arguments) {
  const auto [old, replacement, limit] = arguments.bind("old", "new", "count");
  const Value& inserted = replacement.string();
  return replace(subject, old.string(), subject.is_markup() ? escape_html(inserted) : inserted,
                 limit.integer_or(-1));
}

Value join_method(const Value& subject, const Arguments& arguments) {
  const auto [iterable] = arguments.bind("iterable");
  List parts;
  for (const Value& item : Items(iterable.value())) {
    if (!item.is_string()) throw_invalid("join needs strings, not {}", item.type_name());
    parts.add(subject.is_markup() ? escape_html(item) : item);
  }
  return join(parts.items(), subject).with_markup(subject.is_markup());
}

template <Side Filled>
Value justify(const Value& subject, const Arguments& arguments) {
  const auto [width, fill] = arguments.bind("width", "fillchar");
  return pad(subject, width.integer(), fill.string_or(" "), Filled);
}

Value zfill(const Value& subject, const Arguments& arguments) {
  const auto [width] = arguments.bind("width");
  const std::string_view text = subject.text();
  const int sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const std::int64_t digits = std::max<std::int64_t>(width.integer(), 0) - sign;
  return add(subject.substring(text.substr(0, sign)),
             pad(subject.substring(text.substr(sign)), digits, Value::string("0"), Side::left));
}

template <bool (*Matches)(char32_t)>
bool consists_of(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    if (!Matches(take_character(rest).code)) return false;
  }
  return !text.empty();
}

bool is_ascii_character(char32_t code) {
  return code < 0x80;
}

bool is_ascii(std::string_view text) {
  return text.empty() || consists_of<is_ascii_character>(text);
}

template <bool (*Holds)(std::string_view)>
Value check(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return Value::boolean(Holds(subject.text()));
}

constexpr auto kMethods = std::to_array<Builtin>({
    {"startswith", matches_affix<Side::left>},
    {"endswith", matches_affix<Side::right>},
    {"strip", strip_method<Side::both>},
    {"lstrip", strip_method<Side::left>},
    {"rstrip", strip_method<Side::right>},
    {"removeprefix", remove_affix<Side::left>},
    {"removesuffix", remove_affix<Side::right>},
    {"split", split_method<Side::left>},
    {"rsplit", split_method<Side::right>},
    {"partition", partition<Side::left>},
    {"rpartition", partition<Side::right>},
    {"splitlines", splitlines},
    {"replace", replace_method},
    {"format", format_with_braces},
    {"join", join_method},
    {"find", find<Side::left>},
    {"rfind", find<Side::right>},
    {"index", index<Side::left>},
    {"rindex", index<Side::right>},
    {"count", count},
    {"lower", without_arguments<to_lower>},
    {"upper", without_arguments<to_upper>},
    {"casefold", without_arguments<to_folded>},
    {"swapcase", without_arguments<swap_case>},
    {"capitalize", without_arguments<capitalize>},
    {"title", without_arguments<python_title>},
    {"ljust", justify<Side::right>},
    {"rjust", justify<Side::left>},
    {"center", justify<Side::both>},
    {"zfill", zfill},
    {"isalnum", check<consists_of<is_alphanumeric>>},
    {"isalpha", check<consists_of<is_letter>>},
    {"isascii", check<is_ascii>},
    {"isdecimal", check<consists_of<is_digit>>},
    {"isdigit", check<consists_of<is_digit>>},
    {"isnumeric", check<consists_of<is_numeric>>},
    {"isspace", check<consists_of<is_space>>},
    {"islower", check<is_all_lower>},
    {"isupper", check<is_all_upper>},
});

}  // namespace

std::span<const Builtin> string_methods() {
  return kMethods;
}

}  // namespace baton::jinja
