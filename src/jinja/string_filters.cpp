#include <array>

#include "access.h"
#include "builtins.h"
#include "format.h"
#include "operators.h"
#include "printing.h"
#include "string_operations.h"
#include "text.h"

namespace baton::jinja {
namespace {

// Makes a filter of a string operation. Any other subject is printed first.
template <Value (*Operation)(const Value&)>
Value on_text(const Value& subject, const Arguments& arguments) {
  return without_arguments<Operation>(to_string(subject), arguments);
}

Value mark_safe(const Value& string) {
  return string.with_markup(true);
}

Value force_escape(const Value& string) {
  return escape_html(string.with_markup(false));
}

Value count_words(const Value& string) {
  std::int64_t words = 0;
  bool in_word = false;
  for (std::string_view rest = string.text(); !rest.empty();) {
    const bool was_in_word = std::exchange(in_word, is_word_character(take_character(rest).code));
    if (in_word && !was_in_word) ++words;
  }
  return Value::integer(words);
}

Value trim(const Value& subject, const Arguments& arguments) {
  const auto [characters] = arguments.bind("chars");
  return strip(to_string(subject), characters.value_or_none(), Side::both);
}

Value replace_filter(const Value& subject, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind("old", "new", "count");
  return replace(to_string(subject).with_markup(false), to_string(old.value()),
                 to_string(replacement.value()), count.integer_or(-1));
}

Value center(const Value& subject, const Arguments& arguments) {
  const auto [width] = arguments.bind("width");
  return pad(to_string(subject), width.integer_or(80), Value::string(" "), Side::both);
}

Value format(const Value& subject, const Arguments& arguments) {
  if (arguments.keywords.empty()) {
    return format_with_percent(to_string(subject), Value(List(arguments.positional), Kind::tuple));
  }
  if (!arguments.positional.empty()) throw_invalid("format takes values or keywords, not both");
  return format_with_percent(to_string(subject), Value(dict_from(arguments)));
}

Value indent(const Value& subject, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Value prefix = indentation(width.value_or(Value::integer(4)));
  // Jinja adds the newline so that a last empty line is kept.
  const List lines = split_lines(add(subject, Value::string("\n")));
  Text out;
  for (const Value& line : lines.items()) {
    const std::string_view content = without_line_break(line.text());
    const bool is_first = &line == lines.items().data();
    if (is_first ? first.flag() : blank.flag() || !content.empty()) out.append(prefix);
    out.append(line, content);
    if (&line == &lines.items().back()) break;
    out.append("\n", combined_origin(line.substring(line.text().substr(content.size()))));
  }
  return Value(std::move(out)).with_markup(subject.is_markup());
}

Value truncate(const Value& subject, const Arguments& arguments) {
  const auto [limit, kill_words, end, leeway] =
      arguments.bind("length", "killwords", "end", "leeway");
  const Value ellipsis = end.string_or("...");
  const std::int64_t wanted = limit.integer_or(255);
  const auto ellipsis_length = static_cast<std::int64_t>(length(ellipsis));
  if (wanted < ellipsis_length) throw_invalid("truncate needs a length that fits its ending");
  if (static_cast<std::int64_t>(length(subject)) - wanted <= leeway.integer_or(5)) return subject;
  if (!subject.is_string()) throw_invalid("cannot truncate {}", subject.type_name());
  std::string_view kept = first_characters(subject.text(), wanted - ellipsis_length);
  if (!kill_words.flag()) kept = kept.substr(0, kept.rfind(' '));
  return add(subject.substring(kept), ellipsis);
}

void append_url_quoted(Text& out, const Value& value, bool in_query) {
  const auto keeps = [in_query](unsigned char byte) {
    return (byte < 0x80 && is_word_character(byte)) || byte == '.' || byte == '-' || byte == '~' ||
           (byte == '/' && !in_query);
  };
  out.append_rewritten(to_string(value), keeps, [in_query](Character character) {
    if (in_query && character.code == ' ') return std::string("+");
    std::string quoted;
    for (const unsigned char byte : character.bytes) quoted += fmt::format("%{:02X}", byte);
    return quoted;
  });
}

Value url_encode(const Value& subject) {
  Text out;
  if (subject.is_string() || !is_iterable(subject)) {
    append_url_quoted(out, subject, false);
    return Value(std::move(out));
  }
  for (const Value& entry : Items(pairs_of(subject))) {
    const Items pair(entry, 2);
    if (!out.bytes().empty()) out.append("&");
    append_url_quoted(out, pair.span()[0], true);
    out.append("=");
    append_url_quoted(out, pair.span()[1], true);
  }
  return Value(std::move(out));
}

constexpr auto kStringFilters = std::to_array<Builtin>({
    {"capitalize", on_text<capitalize>},
    {"center", center},
    {"e", on_text<escape_html>},
    {"escape", on_text<escape_html>},
    {"forceescape", on_text<force_escape>},
    {"format", format},
    {"indent", indent},
    {"lower", on_text<to_lower>},
    {"replace", replace_filter},
    {"safe", on_text<mark_safe>},
    {"string", without_arguments<to_string>},
    {"title", on_text<jinja_title>},
    {"tojson", tojson},
    {"trim", trim},
    {"truncate", truncate},
    {"upper", on_text<to_upper>},
    {"urlencode", without_arguments<url_encode>},
    {"wordcount", on_text<count_words>},
});

}  // namespace

std::span<const Builtin> string_filters() {
  return kStringFilters;
}

}  // namespace baton::jinja
