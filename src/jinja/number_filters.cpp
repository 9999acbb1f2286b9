#include <algorithm>
#include <array>
#include <cmath>

#include "builtins.h"
#include "literals.h"
#include "operators.h"

namespace baton::jinja {
namespace {

// Python's float(), with nothing where that raises an error that Jinja catches.
std::optional<double> to_real(const Value& value) {
  require_defined(value);
  if (value.is_string()) return parse_real(value.text());
  return value.is_number() ? std::optional(value.as_real()) : std::nullopt;
}

Value absolute(const Value& subject) {
  const Value number = unary_plus(subject);
  return std::signbit(number.as_real()) ? negate(number) : number;
}

Value float_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.bind("default");
  const std::optional<double> number = to_real(subject);
  return number ? Value::real(*number) : fallback.value_or(Value::real(0));
}

Value int_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback, base] = arguments.bind("default", "base");
  if (subject.is_integer() || subject.is(Kind::large_integer)) return unary_plus(subject);
  if (subject.is_string()) {
    const auto number = parse_integer(subject.text(), base.integer_or(10));
    if (number) return Value::integer(*number);
  }
  const std::optional<double> number = to_real(subject);
  if (!number || !std::isfinite(*number)) return fallback.value_or(Value::integer(0));
  return truncate_to_integer(*number);
}

double round_half_even(double number, std::int64_t digits) {
  // Printing rounds the exact value, as Python does. Scaling first would round twice.
  if (digits >= 0) return parse_real(fmt::format("{:.{}f}", number, digits)).value_or(number);
  const double unit = std::pow(10.0, -digits);
  return std::nearbyint(number / unit) * unit;
}

Value round_filter(const Value& subject, const Arguments& arguments) {
  constexpr std::int64_t kMaxDigits = 308;
  const auto [precision, method] = arguments.bind("precision", "method");
  const std::int64_t digits = std::clamp(precision.integer_or(0), -kMaxDigits, kMaxDigits);
  const std::string_view how = method.is_set() ? method.string().text() : "common";
  const Value number = unary_plus(subject);
  if (how == "common") {
    if (number.is_integer() && digits >= 0) return unary_plus(subject);
    const double rounded = round_half_even(number.as_real(), digits);
    return number.is_integer() ? truncate_to_integer(rounded) : Value::real(rounded);
  }
  if (how != "ceil" && how != "floor") throw_invalid("round's method is common, ceil or floor");
  const double scale = std::pow(10.0, digits);
  const double scaled = number.as_real() * scale;
  // Adding zero turns -0.0 into 0.0, as Python's detour through an integer does.
  return Value::real((how == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale + 0.0);
}

constexpr auto kNumberFilters = std::to_array<Builtin>({
    {"abs", without_arguments<absolute>},
    {"float", float_filter},
    {"int", int_filter},
    {"round", round_filter},
});

}  // namespace

std::span<const Builtin> number_filters() {
  return kNumberFilters;
}

}  // namespace baton::jinja
