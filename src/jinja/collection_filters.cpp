#include <array>

#include "access.h"
#include "builtins.h"
#include "containers.h"
#include "operators.h"
#include "printing.h"
#include "string_operations.h"

namespace baton::jinja {
namespace {

Value length_filter(const Value& subject) {
  return Value::integer(static_cast<std::int64_t>(length(subject)));
}

Value default_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback, if_false] = arguments.bind("default_value", "boolean");
  const bool is_absent = if_false.flag() ? !is_true(subject) : subject.is(Kind::undefined);
  if (!is_absent) return subject;
  return fallback.is_given() ? fallback.value() : Value::string("");
}

Value attr(const Value& subject, const Arguments& arguments) {
  const auto [name] = arguments.bind("name");
  return get_own_attribute(subject, name.string());
}

Value items(const Value& subject) {
  if (subject.is(Kind::undefined)) return Value(List(), Kind::generator);
  return Value(view_of(require_dict(subject), Kind::dict_items), Kind::generator);
}

Value item_of(const Value& iterable, std::int64_t index) {
  return get_item(iterable.is_string() ? iterable : to_list(iterable), Value::integer(index));
}

Value first(const Value& subject) {
  return item_of(subject.is(Kind::generator) ? subject.consume(1) : subject, 0);
}

Value last(const Value& subject) {
  if (subject.is(Kind::generator)) throw_invalid("a generator has no last item: add |list");
  return item_of(subject, -1);
}

Value reverse(const Value& subject) {
  if (subject.is_string()) {
    return get_slice(subject, Value::none(), Value::none(), Value::integer(-1));
  }
  List reversed(Items(subject).span());
  reversed.reverse();
  return Value(std::move(reversed), subject.is(Kind::generator) ? Kind::list : Kind::generator);
}

Value join_filter(const Value& subject, const Arguments& arguments) {
  const auto [separator, attribute] = arguments.bind("d", "attribute");
  List parts;
  for (const Value& item : Items(subject)) parts.add(get_path(item, attribute.value_or_none()));
  return join(parts.items(), to_string(separator.value_or({})));
}

Value sum(const Value& subject, const Arguments& arguments) {
  const auto [attribute, start] = arguments.bind("attribute", "start");
  Value total = start.value_or(Value::integer(0));
  if (total.is_string()) throw_invalid("sum cannot add strings: use join");
  for (const Value& item : Items(subject)) {
    total = add(total, get_path(item, attribute.value_or_none()));
  }
  return total;
}

std::size_t positive_count(const Parameter& count) {
  if (count.integer() <= 0) throw_invalid("a count must be above zero");
  return count.integer();
}

// Takes `size` items from the front of `rest`, and fills up to `filled_size` if there is a filler.
Value take_group(std::span<const Value>& rest, std::size_t size, std::size_t filled_size,
                 const Parameter& filler) {
  List group(rest.first(std::min(size, rest.size())));
  rest = rest.subspan(group.size());
  while (filler.is_set() && group.size() < filled_size) group.add(filler.value());
  return Value(std::move(group));
}

Value batch(const Value& subject, const Arguments& arguments) {
  const auto [count, filler] = arguments.bind("linecount", "fill_with");
  const std::size_t size = positive_count(count);
  const Items all(subject);
  List rows;
  for (auto rest = all.span(); !rest.empty();) rows.add(take_group(rest, size, size, filler));
  return Value(std::move(rows), Kind::generator);
}

Value slice(const Value& subject, const Arguments& arguments) {
  const auto [count, filler] = arguments.bind("slices", "fill_with");
  const std::size_t wanted = positive_count(count);
  const Items all(subject);
  const std::size_t short_size = all.size() / wanted;
  List columns;
  for (auto rest = all.span(); columns.size() < wanted;) {
    const bool is_long = columns.size() < all.size() % wanted;
    columns.add(take_group(rest, short_size + (is_long ? 1 : 0), short_size + 1, filler));
  }
  return Value(std::move(columns), Kind::generator);
}

constexpr auto kCollectionFilters = std::to_array<Builtin>({
    {"attr", attr},
    {"batch", batch},
    {"count", without_arguments<length_filter>},
    {"d", default_filter},
    {"default", default_filter},
    {"first", without_arguments<first>},
    {"items", without_arguments<items>},
    {"join", join_filter},
    {"last", without_arguments<last>},
    {"length", without_arguments<length_filter>},
    {"list", without_arguments<to_list>},
    {"reverse", without_arguments<reverse>},
    {"slice", slice},
    {"sum", sum},
});

}  // namespace

std::span<const Builtin> collection_filters() {
  return kCollectionFilters;
}

}  // namespace baton::jinja
