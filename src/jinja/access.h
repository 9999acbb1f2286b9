#pragma once

#include <span>
#include <vector>

#include "baton/jinja/value.h"

#include "arguments.h"

// Reaching into values, by the rules of Jinja's sandbox.
namespace baton::jinja {

// `object.name`: a method comes before a key.
Value get_attribute(const Value& object, const Value& name);
// The same for a dict, if the name is not that of a method.
Value get_entry(const Value& dict, const Value& name);
// The same, without the keys.
Value get_own_attribute(const Value& object, const Value& name);
// `object[key]`: a key comes before a method.
Value get_item(const Value& object, const Value& key);
// `object[start:stop:step]`, with None for what is left out.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

// Follows the `attribute` argument of a filter: "function.name", an index, or None for the item
// itself. A `fallback` other than None stands in for whatever is undefined on the way.
Value get_path(const Value& item, const Value& path, const Value& fallback = Value::none());
// One step of such a path: an integer if it is all digits.
Value path_key(const Value& step);

// In characters, for a string.
std::size_t length(const Value& value);
bool is_iterable(const Value& value);

// A list of what a loop over the value would visit. It uses up a generator.
Value to_list(const Value& iterable);
// The items of a dict as pairs, and anything else as it is.
Value pairs_of(const Value& value);
// Python's dict(): a mapping or pairs, then keywords.
Dict dict_from(const Arguments& arguments);
const Dict& require_dict(const Value& value);

// For C++ loops over any iterable value. It pays a step for each item.
class Items {
 public:
  explicit Items(const Value& iterable);
  // For unpacking: throws unless there are exactly `count` items.
  Items(const Value& iterable, std::size_t count);

  auto begin() const { return list_.items().begin(); }
  auto end() const { return list_.items().end(); }
  std::span<const Value> span() const { return list_.items(); }
  std::size_t size() const { return span().size(); }

 private:
  Value list_;
};

}  // namespace baton::jinja
