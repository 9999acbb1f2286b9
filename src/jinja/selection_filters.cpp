// The filters that choose, transform or order the items of a collection.

#include <array>
#include <optional>

#include "access.h"
#include "builtins.h"
#include "containers.h"
#include "operators.h"
#include "printing.h"
#include "string_operations.h"

namespace baton::jinja {
namespace {

// Applies the filter or test that `arguments` name first, with the rest as its own arguments.
class NamedBuiltin {
 public:
  NamedBuiltin(std::string_view what, const Builtin* (*find)(std::string_view),
               const Arguments& arguments)
      : arguments_(arguments.after(1)) {
    const Value name = to_string(arguments.positional[0]);
    builtin_ = find(name.text());
    if (builtin_ == nullptr) throw_invalid("{}", unknown_name_message(what, name.text()));
  }

  Value operator()(const Value& item) const {
    const DepthGuard guard;  // `map` can name itself
    return builtin_->apply(item, arguments_);
  }

 private:
  Arguments arguments_;
  const Builtin* builtin_ = nullptr;
};

// Like its relatives, this gives nothing for any false subject, None included.
Value map(const Value& subject, const Arguments& arguments) {
  List results;
  if (!is_true(subject)) return Value(std::move(results), Kind::generator);
  if (arguments.positional.empty()) {
    const auto [attribute, fallback] = arguments.bind("attribute", "default");
    for (const Value& item : Items(subject)) {
      results.add(get_path(item, attribute.value(), fallback.value_or_none()));
    }
  } else {
    const NamedBuiltin filter("filter", find_filter, arguments);
    for (const Value& item : Items(subject)) results.add(filter(item));
  }
  return Value(std::move(results), Kind::generator);
}

Value keep_if(bool wanted, const Value& subject, const Value& path, const Arguments& arguments) {
  List kept;
  if (!is_true(subject)) return Value(std::move(kept), Kind::generator);
  std::optional<NamedBuiltin> test;
  if (!arguments.positional.empty()) test.emplace("test", find_test, arguments);
  for (const Value& item : Items(subject)) {
    const Value tested = get_path(item, path);
    if (is_true(test ? (*test)(tested) : tested) == wanted) kept.add(item);
  }
  return Value(std::move(kept), Kind::generator);
}

template <bool Wanted>
Value select(const Value& subject, const Arguments& arguments) {
  return keep_if(Wanted, subject, Value::none(), arguments);
}

template <bool Wanted>
Value select_by_attribute(const Value& subject, const Arguments& arguments) {
  const Arguments test = arguments.after(1);
  return keep_if(Wanted, subject, arguments.positional[0], test);
}

// Jinja's filters compare strings without their case unless told otherwise.
Value comparable(const Value& value, const Parameter& case_sensitive) {
  return value.is_string() && !case_sensitive.flag() ? to_lower(value) : value;
}

template <class KeyOf>
List sorted_by(std::span<const Value> items, bool descending, KeyOf key_of) {
  List keys;
  for (const Value& item : items) keys.add(key_of(item));
  List sorted;
  for (const std::size_t position : sorted_positions(keys.items(), descending)) {
    sorted.add(items[position]);
  }
  return sorted;
}

Value sort(const Value& subject, const Arguments& arguments) {
  const auto [reverse, case_sensitive, attribute] =
      arguments.bind("reverse", "case_sensitive", "attribute");
  const Value path = attribute.value_or_none();
  const List paths = path.is_string() ? split(path, Value::string(","), -1, Side::left)
                                      : List(std::span(&path, 1));
  return Value(sorted_by(Items(subject).span(), reverse.flag(), [&](const Value& item) {
    List key;
    for (const Value& one : paths.items()) key.add(comparable(get_path(item, one), case_sensitive));
    return Value(std::move(key));
  }));
}

Value dictsort(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] = arguments.bind("case_sensitive", "by", "reverse");
  const std::string_view part = by.is_set() ? by.string().text() : "key";
  if (part != "key" && part != "value") throw_invalid("dictsort sorts by key or by value");
  const List pairs = view_of(require_dict(subject), Kind::dict_items);
  return Value(sorted_by(pairs.items(), reverse.flag(), [&](const Value& pair) {
    return comparable(pair.items()[part == "key" ? 0 : 1], case_sensitive);
  }));
}

Value groupby(const Value& subject, const Arguments& arguments) {
  const auto [attribute, fallback, case_sensitive] =
      arguments.bind("attribute", "default", "case_sensitive");
  const auto label_of = [&](const Value& item) {
    return get_path(item, attribute.value(), fallback.value_or_none());
  };
  const auto key_of = [&](const Value& item) { return comparable(label_of(item), case_sensitive); };
  const List sorted = sorted_by(Items(subject).span(), false, key_of);
  List groups;
  for (auto rest = sorted.items(); !rest.empty();) {
    const Value key = key_of(rest[0]);
    std::size_t size = 1;
    while (size < rest.size() && equal(key_of(rest[size]), key)) ++size;
    groups.add(make_tuple({label_of(rest[0]), Value(List(rest.first(size)))}));
    rest = rest.subspan(size);
  }
  return Value(std::move(groups));
}

Value unique(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.bind("case_sensitive", "attribute");
  Dict first_seen;
  for (const Value& item : Items(subject)) {
    const Value key = comparable(get_path(item, attribute.value_or_none()), case_sensitive);
    if (first_seen.find(key) == nullptr) first_seen.set(key, item);
  }
  return Value(view_of(first_seen, Kind::dict_values), Kind::generator);
}

template <Relation Beats>
Value extreme(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.bind("case_sensitive", "attribute");
  Value best;
  std::optional<Value> best_key;
  for (const Value& item : Items(subject)) {
    Value key = comparable(get_path(item, attribute.value_or_none()), case_sensitive);
    if (best_key && !Beats(key, *best_key)) continue;
    best = item;
    best_key = std::move(key);
  }
  return best;
}

constexpr auto kSelectionFilters = std::to_array<Builtin>({
    {"dictsort", dictsort},
    {"groupby", groupby},
    {"map", map},
    {"max", extreme<greater>},
    {"min", extreme<less>},
    {"reject", select<false>},
    {"rejectattr", select_by_attribute<false>},
    {"select", select<true>},
    {"selectattr", select_by_attribute<true>},
    {"sort", sort},
    {"unique", unique},
});

}  // namespace

std::span<const Builtin> selection_filters() {
  return kSelectionFilters;
}

}  // namespace baton::jinja
