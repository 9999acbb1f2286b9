#include <array>

#include "access.h"
#include "builtins.h"
#include "containers.h"
#include "operators.h"

namespace baton::jinja {
namespace {

// Values never change, so a copy cannot be told from the original.
Value copy(const Value& subject) {
  return subject;
}

template <Kind View>
Value view(const Value& subject) {
  return Value(view_of(subject.as_dict(), View), View);
}

Value get(const Value& subject, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind("key", "default");
  require_hashable(key.value());
  const Value* value = subject.as_dict().find(key.value());
  return value != nullptr ? *value : fallback.value_or_none();
}

Value count_items(const Value& subject, const Arguments& arguments) {
  const auto [wanted] = arguments.bind("value");
  std::int64_t matches = 0;
  for (const Value& item : subject.items()) matches += equal(item, wanted.value()) ? 1 : 0;
  return Value::integer(matches);
}

Value index(const Value& subject, const Arguments& arguments) {
  const auto [wanted, start, stop] = arguments.bind("value", "start", "stop");
  const Value searched =
      get_slice(subject, start.value_or_none(), stop.value_or_none(), Value::none());
  for (const Value& item : searched.items()) {
    if (equal(item, wanted.value())) return Value::integer(&item - subject.items().data());
  }
  throw_invalid("the value is not in the {}", subject.type_name());
}

constexpr auto kDictMethods = std::to_array<Builtin>({
    {"get", get},
    {"items", without_arguments<view<Kind::dict_items>>},
    {"keys", without_arguments<view<Kind::dict_keys>>},
    {"values", without_arguments<view<Kind::dict_values>>},
    {"copy", without_arguments<copy>},
    {"clear"},
    {"pop"},
    {"popitem"},
    {"setdefault"},
    {"update"},
});

// The first two are also a tuple's.
constexpr auto kListMethods = std::to_array<Builtin>({
    {"count", count_items},
    {"index", index},
    {"copy", without_arguments<copy>},
    {"append"},
    {"clear"},
    {"extend"},
    {"insert"},
    {"pop"},
    {"remove"},
    {"reverse"},
    {"sort"},
});

}  // namespace

std::span<const Builtin> dict_methods() {
  return kDictMethods;
}

std::span<const Builtin> list_methods() {
  return kListMethods;
}

std::span<const Builtin> tuple_methods() {
  return list_methods().first(2);
}

}  // namespace baton::jinja
