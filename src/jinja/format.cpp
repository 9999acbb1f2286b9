#include "format.h"

#include "baton/base/text.h"

#include "access.h"
#include "format_field.h"
#include "literals.h"
#include "operators.h"
#include "printing.h"
#include "string_operations.h"
#include "text.h"

namespace baton::jinja {
namespace {

// Removes and returns the first character if it is among `choices`. Otherwise 0.
char take_one_of(std::string_view& text, std::string_view choices) {
  if (text.empty() || !choices.contains(text[0])) return 0;
  const char taken = text[0];
  text.remove_prefix(1);
  return taken;
}

std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  Budget::spend(taken.size());
  text.remove_prefix(taken.size());
  return taken;
}

std::int64_t take_number(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  const auto number = digits.empty() ? 0 : parse_integer(digits, 10);
  if (!number) throw_invalid("a number in a format is too large");
  return *number;
}

void take_precision(std::string_view& text, FieldFormat& format) {
  if (take_one_of(text, ".") != 0) format.precision = take_number(text);
}

// A pattern that is markup escapes what is put into it.
void append_field(Text& out, const Value& pattern, const Value& field) {
  out.append(pattern.is_markup() ? escape_html(field) : field);
}

// Reads what stands between `%` and the end of its type letter.
FieldFormat take_percent_format(std::string_view& text) {
  FieldFormat format{.align = '>'};
  while (const char flag = take_one_of(text, "-+ #0")) {
    if (flag == '-') format.align = '<';
    if (flag == '0' && format.align != '<') format.align = '=';
    if (flag == '+' || (flag == ' ' && format.sign == 0)) format.sign = flag;
    if (flag == '#') format.is_alternate = true;
  }
  format.width = take_number(text);
  take_precision(text, format);
  format.type = take_one_of(text, "srdioxXeEfFgG");
  if (format.type == 0) throw_invalid("a % format is incomplete or not supported");
  return format;
}

Value format_percent_field(const Value& value, FieldFormat format) {
  if (format.type == 's' || format.type == 'r') {
    const Value text = std::exchange(format.type, 's') == 's' ? to_string(value) : to_repr(value);
    return format_field(text, format);
  }
  if (format.align == '=') format.fill = Value::string("0");
  if (format.type == 'i') format.type = 'd';
  const bool truncates = format.type == 'd' && value.is(Kind::real);
  return format_field(truncates ? truncate_to_integer(value.as_real()) : value, format);
}

// Parses what follows the colon in a {} field. `text` lies within the pattern.
FieldFormat parse_brace_format(const Value& pattern, std::string_view text) {
  constexpr std::string_view kAlignments = "<>^=";
  FieldFormat format;
  std::string_view after_fill = text;
  const std::string_view fill = text.empty() ? text : take_character(after_fill).bytes;
  format.align = take_one_of(after_fill, kAlignments);
  const bool has_fill = format.align != 0;
  if (has_fill) {
    format.fill = pattern.substring(fill);
    text = after_fill;
  } else {
    format.align = take_one_of(text, kAlignments);
  }
  format.sign = take_one_of(text, "+- ");
  format.is_alternate = take_one_of(text, "#") != 0;
  if (take_one_of(text, "0") != 0) {
    if (!has_fill) format.fill = Value::string("0");
    if (format.align == 0) format.align = '=';
  }
  format.width = take_number(text);
  format.grouping = take_one_of(text, ",_");
  take_precision(text, format);
  format.type = take_one_of(text, "sdboxXeEfFgG%");
  if (!text.empty()) throw_invalid("the format '{}' is not supported", excerpt(text));
  return format;
}

// Reads a field's name, such as `0`, `user.name` or `[1]`, and looks it up.
Value take_field_value(std::string_view& text, const Arguments& arguments, std::size_t& automatic) {
  constexpr std::string_view kStops = ".[!:}";
  const std::string_view name = take_until(text, kStops);
  const auto index =
      name.empty() ? static_cast<std::int64_t>(automatic++) : parse_integer(name, 10);
  const Value* found = arguments.keyword(name);
  if (index >= 0 && index < std::ssize(arguments.positional)) found = &arguments.positional[*index];
  if (found == nullptr) throw_invalid("format has no argument for {{{}}}", excerpt(name));

  Value value = *found;
  while (const char step = take_one_of(text, ".[")) {
    if (step == '.') {
      value = get_attribute(value, Value::string(take_until(text, kStops)));
    } else {
      value = get_item(value, path_key(Value::string(take_until(text, "]"))));
      take_one_of(text, "]");
    }
  }
  return value;
}

}  // namespace

Value format_with_percent(const Value& pattern, const Value& values) {
  std::span<const Value> unused = values.is(Kind::tuple) ? values.items() : std::span(&values, 1);
  const auto take_value = [&](std::string_view& text) {
    if (take_one_of(text, "(") != 0) {
      const Value key = Value::string(take_until(text, ")"));
      take_one_of(text, ")");
      const Value* value = values.is(Kind::dict) ? values.as_dict().find(key) : nullptr;
      if (value == nullptr) throw_invalid("a % format has no value for '{}'", excerpt(key.text()));
      return value;
    }
    if (unused.empty()) throw_invalid("a % format has too few values");
    return std::exchange(unused, unused.subspan(1)).data();
  };

  Text out;
  for (std::string_view rest = pattern.text(); !rest.empty();) {
    out.append(pattern, take_until(rest, "%"));
    if (take_one_of(rest, "%") == 0) break;
    if (rest.starts_with('%')) {
      out.append(pattern, take_character(rest).bytes);
    } else {
      const Value* value = take_value(rest);
      append_field(out, pattern, format_percent_field(*value, take_percent_format(rest)));
    }
  }
  // Python lets anything with subscripts go unused, as it might have been meant for names.
  const bool may_go_unused =
      values.is(Kind::dict) || values.is(Kind::list) || values.is(Kind::undefined);
  if (!unused.empty() && !may_go_unused) throw_invalid("a % format has too many values");
  return Value(std::move(out)).with_markup(pattern.is_markup());
}

Value format_with_braces(const Value& pattern, const Arguments& arguments) {
  Text out;
  std::size_t automatic = 0;
  for (std::string_view rest = pattern.text(); !rest.empty();) {
    out.append(pattern, take_until(rest, "{}"));
    const char brace = take_one_of(rest, "{}");
    if (brace == 0) break;
    if (rest.starts_with(brace)) {
      out.append(pattern, take_character(rest).bytes);
      continue;
    }
    if (brace == '}') throw_invalid("a format has a single '}}'");
    Value value = take_field_value(rest, arguments, automatic);
    if (take_one_of(rest, "!") != 0) {
      value = take_one_of(rest, "rs") == 'r' ? to_repr(value) : to_string(value);
    }
    const std::string_view format = take_one_of(rest, ":") != 0 ? take_until(rest, "}") : "";
    if (take_one_of(rest, "}") == 0) throw_invalid("a field in a format is not closed");
    append_field(out, pattern, format_field(value, parse_brace_format(pattern, format)));
  }
  return Value(std::move(out)).with_markup(pattern.is_markup());
}

}  // namespace baton::jinja
