#include "format_field.h"

#include <cmath>

#include "operators.h"
#include "printing.h"
#include "string_operations.h"
#include "unicode.h"

namespace baton::jinja {
namespace {

// Far past the digits that a double holds.
constexpr std::int64_t kMaxPrecision = 400;
constexpr std::string_view kIntegerTypes = "dboxX";

std::string integer_digits(std::int64_t number, const FieldFormat& format) {
  const auto bits = static_cast<std::uint64_t>(number);
  const std::string pattern = fmt::format(
      "{{:0{}{}}}", std::max<std::int64_t>(format.precision.value_or(1), 1), format.type);
  return fmt::format(fmt::runtime(pattern), number < 0 ? 0 - bits : bits);
}

// Like the type g, but always with a digit after the point, which makes the exponent come sooner.
std::string general_digits(double magnitude, std::int64_t precision) {
  precision = std::max<std::int64_t>(precision, 1);
  const std::string digits = fmt::format("{:.{}g}", magnitude, precision);
  const bool fits = digits.contains('.') || digits.contains('e') || std::ssize(digits) < precision;
  if (fits || !std::isfinite(magnitude)) return with_fraction(digits);
  const std::size_t significant = digits.find_last_not_of('0') + 1;
  return fmt::format("{:.{}e}", magnitude, std::max<std::size_t>(significant, 1) - 1);
}

std::string real_digits(double magnitude, const FieldFormat& format) {
  if (format.type == 0 && !format.precision) return real_to_string(magnitude);
  const std::int64_t precision = format.precision.value_or(6);
  if (format.type == '%') return fmt::format("{:.{}f}%", magnitude * 100, precision);
  if (format.type == 0) return general_digits(magnitude, precision);
  if (!std::string_view("eEfFgG").contains(format.type)) {
    throw_invalid("the format '{}' does not suit this number", format.type);
  }
  const std::string pattern =
      fmt::format("{{:{}.{}{}}}", format.is_alternate ? "#" : "", precision, format.type);
  return fmt::format(fmt::runtime(pattern), magnitude);
}

void group_thousands(std::string& digits, char separator) {
  std::size_t end = std::min(digits.find_first_not_of("0123456789"), digits.size());
  for (; end > 3; end -= 3) digits.insert(end - 3, 1, separator);
}

Value align(const Value& text, const FieldFormat& format, char fallback) {
  const char wanted = format.align != 0 ? format.align : fallback;
  if (wanted != '^') {
    return pad(text, format.width, format.fill, wanted == '<' ? Side::right : Side::left);
  }
  const auto size = static_cast<std::int64_t>(count_characters(text.text()));
  const Value indented = pad(text, size + (format.width - size) / 2, format.fill, Side::left);
  return pad(indented, format.width, format.fill, Side::right);
}

Value format_number(const Value& number, FieldFormat format) {
  if (format.precision > kMaxPrecision) throw_invalid("a precision is above {}", kMaxPrecision);
  if (format.type == 0 && number.is_integer()) format.type = 'd';
  const bool as_integer = number.is_integer() && kIntegerTypes.contains(format.type);
  std::string digits = as_integer ? integer_digits(number.as_integer(), format)
                                  : real_digits(std::abs(number.as_real()), format);
  if (format.grouping != 0) group_thousands(digits, format.grouping);

  std::string prefix;
  if (std::signbit(number.as_real())) {
    prefix = "-";
  } else if (format.sign == '+' || format.sign == ' ') {
    prefix = format.sign;
  }
  if (as_integer && format.is_alternate && format.type != 'd') prefix += {'0', format.type};

  if (format.align != '=') return align(Value::string(prefix + digits), format, '>');
  format.width -= std::ssize(prefix);
  return Value::string(prefix).followed_by(align(Value::string(digits), format, '>'));
}

}  // namespace

Value format_field(const Value& value, const FieldFormat& format) {
  const bool is_plain = format.type == 0 && format.width == 0 && !format.precision &&
                        format.sign == 0 && format.grouping == 0;
  if (is_plain) return to_string(value);
  if (value.is_number()) return format_number(value, format);
  if (!value.is_string() || (format.type != 0 && format.type != 's')) {
    require_defined(value);
    throw_invalid("the format does not suit {}", value.type_name());
  }
  const std::string_view text = value.text();
  return align(value.substring(format.precision ? first_characters(text, *format.precision) : text),
               format, '<');
}

}  // namespace baton::jinja
