#include <algorithm>
#include <compare>
#include <set>

#include "baton/base/text.h"

#include "access.h"
#include "containers.h"
#include "operators.h"
#include "string_operations.h"

namespace baton::jinja {
namespace {

std::partial_ordering order_numbers(const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) return left.as_integer() <=> right.as_integer();
  return left.as_real() <=> right.as_real();
}

// The first position at which two sequences differ, or the length of the shorter.
std::size_t common_prefix(std::span<const Value> left, std::span<const Value> right) {
  return std::ranges::mismatch(left, right, equal).in1 - left.begin();
}

bool equal_dicts(const Dict& left, const Dict& right) {
  if (left.size() != right.size()) return false;
  for (const auto& [key, value] : left.entries()) {
    const Value* other = right.find(key);
    if (other == nullptr || !equal(value, *other)) return false;
  }
  return true;
}

std::partial_ordering order(const Value& left, const Value& right) {
  Budget::spend(1);
  if (left.is_number() && right.is_number()) return order_numbers(left, right);
  if (left.is_string() && right.is_string()) {
    Budget::spend_on_bytes(std::min(left.text().size(), right.text().size()));
    return left.text() <=> right.text();  // UTF-8 sorts as its code points do
  }
  if (left.is_list_or_tuple() && left.kind() == right.kind()) {
    const std::size_t at = common_prefix(left.items(), right.items());
    if (at < left.items().size() && at < right.items().size()) {
      return order(left.items()[at], right.items()[at]);
    }
    return left.items().size() <=> right.items().size();
  }
  require_defined(left);
  require_defined(right);
  throw_invalid("cannot order {} and {}", left.type_name(), right.type_name());
}

}  // namespace

bool is_true(const Value& value) {
  if (value.is_integer()) return value.as_integer() != 0;
  if (value.is(Kind::undefined) || value.is(Kind::none)) return false;
  if (value.is_string()) return !value.text().empty();
  if (value.is_number()) return value.as_real() != 0;
  if (value.is(Kind::generator) || value.is(Kind::instance)) return true;
  return length(value) > 0;
}

void require_defined(const Value& value) {
  if (!value.is(Kind::undefined)) return;
  if (value.text().empty()) throw_invalid("a value is undefined");
  throw_invalid("'{}' is undefined", excerpt(value.text()));
}

bool equal(const Value& left, const Value& right) {
  Budget::spend(1);
  if (left.is_number() && right.is_number()) return std::is_eq(order_numbers(left, right));
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case Kind::undefined:
    case Kind::none:
      return true;
    case Kind::string:
      if (left.text().size() != right.text().size()) return false;
      Budget::spend_on_bytes(left.text().size());
      return left.text() == right.text();
    case Kind::dict:
      return equal_dicts(left.as_dict(), right.as_dict());
    case Kind::generator:
    case Kind::instance:
      return left.is_same_object(right);
    default:
      return left.items().size() == right.items().size() &&
             common_prefix(left.items(), right.items()) == left.items().size();
  }
}

bool not_equal(const Value& left, const Value& right) {
  return !equal(left, right);
}

bool less(const Value& left, const Value& right) {
  return std::is_lt(order(left, right));
}

bool less_or_equal(const Value& left, const Value& right) {
  return std::is_lteq(order(left, right));
}

bool greater(const Value& left, const Value& right) {
  return std::is_gt(order(left, right));
}

bool greater_or_equal(const Value& left, const Value& right) {
  return std::is_gteq(order(left, right));
}

bool is_in(const Value& item, const Value& container) {
  if (container.is_string()) {
    if (!item.is_string()) throw_invalid("cannot look for {} in str", item.type_name());
    return find_first(container.text(), item.text()) != std::string_view::npos;
  }
  if (container.is(Kind::dict)) {
    require_hashable(item);
    return container.as_dict().find(item) != nullptr;
  }
  return std::ranges::any_of(Items(container),
                             [&](const Value& candidate) { return equal(candidate, item); });
}

bool is_not_in(const Value& item, const Value& container) {
  return !is_in(item, container);
}

std::vector<std::size_t> sorted_positions(std::span<const Value> keys, bool descending) {
  const auto precedes = [&](std::size_t left, std::size_t right) {
    return descending ? less(keys[right], keys[left]) : less(keys[left], keys[right]);
  };
  // Unlike std::sort, a tree stays within bounds when NaN makes the order inconsistent.
  std::multiset<std::size_t, decltype(precedes)> sorted(precedes);
  for (std::size_t position = 0; position < keys.size(); ++position) sorted.insert(position);
  return {sorted.begin(), sorted.end()};
}

Value logical_not(const Value& operand) {
  return Value::boolean(!is_true(operand));
}

}  // namespace baton::jinja
