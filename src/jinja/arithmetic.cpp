#include <cmath>

#include "containers.h"
#include "format.h"
#include "operators.h"
#include "printing.h"
#include "string_operations.h"
#include "text.h"

namespace baton::jinja {
namespace {

// Python's integers have no limit. Ours fail rather than give a different result.
void refuse_overflow(bool overflowed) {
  if (overflowed) throw_invalid("an integer does not fit in 64 bits");
}

// Throws unless both are numbers.
bool are_integers(std::string_view symbol, const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) return true;
  require_defined(left);
  require_defined(right);
  if (!left.is_number() || !right.is_number()) {
    throw_invalid("cannot apply {} to {} and {}", symbol, left.type_name(), right.type_name());
  }
  refuse_overflow(!left.is(Kind::real) && !right.is(Kind::real));
  return false;
}

void refuse_zero(const Value& divisor) {
  if (divisor.as_real() == 0) throw_invalid("division by zero");
}

std::int64_t checked_product(std::int64_t left, std::int64_t right) {
  std::int64_t product = 0;
  refuse_overflow(__builtin_mul_overflow(left, right, &product));
  return product;
}

// C's remainder has the sign of the dividend, and Python's that of the divisor.
template <class Number>
bool has_wrong_sign(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0);
}

bool is_repeatable(const Value& value) {
  return value.is_string() || value.is_list_or_tuple();
}

Value repeat(const Value& sequence, std::int64_t times) {
  times = std::max<std::int64_t>(times, 0);
  if (sequence.is_string()) {
    Text text;
    text.append_repeated(sequence, times);
    return Value(std::move(text)).with_markup(sequence.is_markup());
  }
  List items;
  for (; times > 0 && !sequence.items().empty(); --times) items.add_all(sequence.items());
  return Value(std::move(items), sequence.kind());
}

}  // namespace

Value negate(const Value& operand) {
  return multiply(unary_plus(operand), Value::integer(-1));
}

Value unary_plus(const Value& operand) {
  require_defined(operand);
  if (!operand.is_number()) throw_invalid("expected a number, not {}", operand.type_name());
  return operand.is_integer() ? Value::integer(operand.as_integer()) : operand;
}

Value add(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) {
    if (!left.is_markup() && !right.is_markup()) return left.followed_by(right);
    return escape_html(left).followed_by(escape_html(right));
  }
  if (left.is_list_or_tuple() && left.kind() == right.kind()) {
    List items(left.items());
    items.add_all(right.items());
    return Value(std::move(items), left.kind());
  }
  if (!are_integers("+", left, right)) return Value::real(left.as_real() + right.as_real());
  std::int64_t sum = 0;
  refuse_overflow(__builtin_add_overflow(left.as_integer(), right.as_integer(), &sum));
  return Value::integer(sum);
}

Value subtract(const Value& left, const Value& right) {
  if (!are_integers("-", left, right)) return Value::real(left.as_real() - right.as_real());
  std::int64_t difference = 0;
  refuse_overflow(__builtin_sub_overflow(left.as_integer(), right.as_integer(), &difference));
  return Value::integer(difference);
}

Value multiply(const Value& left, const Value& right) {
  if (is_repeatable(left) && right.is_integer()) return repeat(left, right.as_integer());
  if (is_repeatable(right) && left.is_integer()) return repeat(right, left.as_integer());
  if (!are_integers("*", left, right)) return Value::real(left.as_real() * right.as_real());
  return Value::integer(checked_product(left.as_integer(), right.as_integer()));
}

Value divide(const Value& left, const Value& right) {
  are_integers("/", left, right);
  refuse_zero(right);
  return Value::real(left.as_real() / right.as_real());
}

Value floor_divide(const Value& left, const Value& right) {
  if (!are_integers("//", left, right)) {
    const double multiple = left.as_real() - modulo(left, right).as_real();
    return Value::real(std::round(multiple / right.as_real()));
  }
  refuse_zero(right);
  const std::int64_t dividend = left.as_integer();
  const std::int64_t divisor = right.as_integer();
  if (divisor == -1) return negate(left);  // dividing the lowest integer would trap
  return Value::integer(dividend / divisor - (has_wrong_sign(dividend % divisor, divisor) ? 1 : 0));
}

Value modulo(const Value& left, const Value& right) {
  if (left.is_string()) return format_with_percent(left, right);
  const bool integers = are_integers("%", left, right);
  refuse_zero(right);
  if (integers) {
    const std::int64_t divisor = right.as_integer();
    const std::int64_t remainder = divisor == -1 ? 0 : left.as_integer() % divisor;
    return Value::integer(has_wrong_sign(remainder, divisor) ? remainder + divisor : remainder);
  }
  const double divisor = right.as_real();
  const double remainder = std::fmod(left.as_real(), divisor);
  if (has_wrong_sign(remainder, divisor)) return Value::real(remainder + divisor);
  return Value::real(std::copysign(remainder, divisor));
}

Value power(const Value& left, const Value& right) {
  if (!are_integers("**", left, right) || right.as_integer() < 0) {
    const double result = std::pow(left.as_real(), right.as_real());
    if (!std::isfinite(result)) throw_invalid("a power is not a finite real number");
    return Value::real(result);
  }
  std::int64_t result = 1;
  std::int64_t base = left.as_integer();
  for (std::int64_t exponent = right.as_integer(); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked_product(result, base);
    if (exponent > 1) base = checked_product(base, base);
  }
  return Value::integer(result);
}

Value concatenate(const Value& left, const Value& right) {
  return to_string(left).with_markup(false).followed_by(to_string(right));
}

Value truncate_to_integer(double number) {
  constexpr double kLimit = 0x1p63;
  refuse_overflow(std::isnan(number) || number < -kLimit || number >= kLimit);
  return Value::integer(static_cast<std::int64_t>(number));
}

}  // namespace baton::jinja
