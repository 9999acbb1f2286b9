// What can follow `is`.

#include <array>
#include <functional>

#include "access.h"
#include "builtins.h"
#include "instance.h"
#include "operators.h"
#include "printing.h"
#include "string_operations.h"

namespace baton::jinja {
namespace {

template <auto Predicate>
Value test(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return Value::boolean(std::invoke(Predicate, subject));
}

template <Relation Holds>
Value test_against(const Value& subject, const Arguments& arguments) {
  const auto [other] = arguments.bind("other");
  return Value::boolean(Holds(subject, other.value()));
}

template <Kind... Kinds>
bool is_kind(const Value& value) {
  return (value.is(Kinds) || ...);
}

template <bool Truth>
bool is_exactly(const Value& value) {
  return value.is(Kind::boolean) && is_true(value) == Truth;
}

template <int Remainder>
bool has_parity(const Value& value) {
  return equal(modulo(value, Value::integer(2)), Value::integer(Remainder));
}

template <const Builtin* (*Find)(std::string_view)>
bool names_builtin(const Value& value) {
  return value.is_string() && Find(value.text()) != nullptr;
}

bool is_defined(const Value& value) {
  return !value.is(Kind::undefined);
}

// Jinja's undefined can be called, although that fails.
bool is_callable(const Value& value) {
  return value.is(Kind::instance) ? value.as_instance().is_callable() : value.is(Kind::undefined);
}

bool is_lower_text(const Value& value) {
  return is_all_lower(to_string(value).text());
}

bool is_upper_text(const Value& value) {
  return is_all_upper(to_string(value).text());
}

bool is_divisible(const Value& value, const Value& divisor) {
  return equal(modulo(value, divisor), Value::integer(0));
}

bool is_same(const Value& left, const Value& right) {
  const bool is_container = left.has_items() || left.is(Kind::dict);
  return left.kind() == right.kind() && is_defined(left) && equal(left, right) &&
         (!is_container || left.is_same_object(right));
}

constexpr auto kTests = std::to_array<Builtin>({
    {"defined", test<is_defined>},
    {"undefined", test<is_kind<Kind::undefined>>},
    {"none", test<is_kind<Kind::none>>},
    {"boolean", test<is_kind<Kind::boolean>>},
    {"true", test<is_exactly<true>>},
    {"false", test<is_exactly<false>>},
    {"number", test<&Value::is_number>},
    {"integer", test<is_kind<Kind::integer, Kind::large_integer>>},
    {"float", test<is_kind<Kind::real>>},
    {"string", test<is_kind<Kind::string>>},
    {"mapping", test<is_kind<Kind::dict>>},
    {"sequence", test<is_kind<Kind::undefined, Kind::string, Kind::list, Kind::tuple, Kind::dict>>},
    {"iterable", test<is_iterable>},
    {"callable", test<is_callable>},
    {"escaped", test<&Value::is_markup>},
    {"lower", test<is_lower_text>},
    {"upper", test<is_upper_text>},
    {"even", test<has_parity<0>>},
    {"odd", test<has_parity<1>>},
    {"filter", test<names_builtin<find_filter>>},
    {"test", test<names_builtin<find_test>>},
    {"divisibleby", test_against<is_divisible>},
    {"sameas", test_against<is_same>},
    {"in", test_against<is_in>},
    {"==", test_against<equal>},
    {"eq", test_against<equal>},
    {"equalto", test_against<equal>},
    {"!=", test_against<not_equal>},
    {"ne", test_against<not_equal>},
    {"<", test_against<less>},
    {"lt", test_against<less>},
    {"lessthan", test_against<less>},
    {"<=", test_against<less_or_equal>},
    {"le", test_against<less_or_equal>},
    {">", test_against<greater>},
    {"gt", test_against<greater>},
    {"greaterthan", test_against<greater>},
    {">=", test_against<greater_or_equal>},
    {"ge", test_against<greater_or_equal>},
});

}  // namespace

std::span<const Builtin> value_tests() {
  return kTests;
}

}  // namespace baton::jinja
