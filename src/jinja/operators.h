#pragma once

#include "baton/jinja/value.h"

// Python's operators. Each throws where Python raises.
namespace baton::jinja {

using UnaryOperator = Value (*)(const Value& operand);
using BinaryOperator = Value (*)(const Value& left, const Value& right);
using Relation = bool (*)(const Value& left, const Value& right);

bool is_true(const Value& value);
// Throws an error that names what was looked up.
void require_defined(const Value& value);

bool equal(const Value& left, const Value& right);
bool not_equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);
bool less_or_equal(const Value& left, const Value& right);
bool greater(const Value& left, const Value& right);
bool greater_or_equal(const Value& left, const Value& right);
bool is_in(const Value& item, const Value& container);
bool is_not_in(const Value& item, const Value& container);

// The positions of the keys in sorted order. Equal keys keep their order.
std::vector<std::size_t> sorted_positions(std::span<const Value> keys, bool descending);

Value logical_not(const Value& operand);
Value negate(const Value& operand);
Value unary_plus(const Value& operand);

Value add(const Value& left, const Value& right);
Value subtract(const Value& left, const Value& right);
Value multiply(const Value& left, const Value& right);
Value divide(const Value& left, const Value& right);
Value floor_divide(const Value& left, const Value& right);
Value modulo(const Value& left, const Value& right);
Value power(const Value& left, const Value& right);
// Jinja's `~`.
Value concatenate(const Value& left, const Value& right);

// Python's int() of a float.
Value truncate_to_integer(double number);

}  // namespace baton::jinja
