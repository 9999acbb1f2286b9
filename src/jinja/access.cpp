#include "access.h"

#include <algorithm>
#include <limits>

#include "builtins.h"
#include "containers.h"
#include "instance.h"
#include "literals.h"
#include "operators.h"
#include "text.h"

namespace baton::jinja {
namespace {

// The positions that a slice selects.
struct Selection {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
};

std::int64_t slice_bound(const Value& bound, std::int64_t fallback) {
  if (bound.is(Kind::none)) return fallback;
  if (!bound.is_integer()) throw_invalid("a slice needs integers, not {}", bound.type_name());
  return bound.as_integer();
}

Selection select(std::int64_t size, const Value& start, const Value& stop, const Value& stride) {
  constexpr std::int64_t kFar = std::numeric_limits<std::int64_t>::max();
  const std::int64_t step = std::max(slice_bound(stride, 1), -kFar);
  if (step == 0) throw_invalid("the step of a slice cannot be zero");
  const auto position = [&](std::int64_t index) {
    const std::int64_t lowest = step > 0 ? 0 : -1;
    return std::clamp(index < 0 ? index + size : index, lowest, lowest + size);
  };
  const std::int64_t first = position(slice_bound(start, step > 0 ? 0 : kFar));
  const std::int64_t end = position(slice_bound(stop, step > 0 ? kFar : -kFar));
  const std::int64_t distance = step > 0 ? end - first : first - end;
  return {first, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step};
}

List pick(std::span<const Value> items, const Selection& selection) {
  List picked;
  for (std::int64_t index = 0; index < selection.count; ++index) {
    picked.add(items[selection.first + index * selection.step]);
  }
  return picked;
}

Value slice_string(const Value& string, const Selection& selection) {
  if (selection.step == 1) {
    std::string_view text = string.text();
    text.remove_prefix(first_characters(text, selection.first).size());
    return string.substring(first_characters(text, selection.count));
  }
  const List characters = pick(Items(string).span(), selection);
  Text text;
  for (const Value& character : characters.items()) text.append(character);
  return Value(std::move(text)).with_markup(string.is_markup());
}

// Walks in from the nearer end, so that `text[-1]` does not read a whole message.
Value character_at(const Value& string, std::int64_t index) {
  std::int64_t to_skip = index >= 0 ? index : -(index + 1);
  for (std::string_view rest = string.text(); !rest.empty(); --to_skip) {
    const Character character = index >= 0 ? take_character(rest) : take_last_character(rest);
    if (to_skip == 0) return string.substring(character.bytes);
  }
  return {};
}

Value item_at(const Value& list, std::int64_t index) {
  const std::span<const Value> items = list.items();
  if (index < 0) index += std::ssize(items);
  return index >= 0 && index < std::ssize(items) ? list.copy_of_part(items[index]) : Value();
}

}  // namespace

Value get_entry(const Value& dict, const Value& name) {
  const Value* value = dict.as_dict().find(name);
  return value != nullptr ? dict.copy_of_part(*value) : Value::missing(name);
}

Value get_attribute(const Value& object, const Value& name) {
  const bool is_entry = object.is(Kind::dict) && !is_dict_method(name.text());
  return is_entry ? get_entry(object, name) : get_own_attribute(object, name);
}

Value get_own_attribute(const Value& object, const Value& name) {
  if (object.is(Kind::instance)) return object.as_instance().attribute(name);
  require_defined(object);
  if (const Builtin* method = find_method(object, name.text()); method && method->apply) {
    const auto call = [object, method](const Arguments& arguments) {
      return method->apply(object, arguments);
    };
    return make_function(call, object.nesting());
  }
  // The pairs that the groupby filter gives.
  if (object.is(Kind::tuple) && object.items().size() == 2) {
    if (name.text() == "grouper") return object.items()[0];
    if (name.text() == "list") return object.items()[1];
  }
  return Value::missing(name);
}

Value get_item(const Value& object, const Value& key) {
  if (object.is(Kind::dict)) {
    if (const Value* value = object.as_dict().find(key)) return object.copy_of_part(*value);
  }
  if (key.is_string()) return get_own_attribute(object, key);
  require_defined(object);
  if (!key.is_integer()) return {};
  if (object.is_string()) return character_at(object, key.as_integer());
  return object.is_list_or_tuple() ? item_at(object, key.as_integer()) : Value();
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  require_defined(object);
  if (!object.is_string() && !object.is_list_or_tuple()) {
    throw_invalid("cannot slice {}", object.type_name());
  }
  const Selection selection = select(static_cast<std::int64_t>(length(object)), start, stop, step);
  if (object.is_string()) return slice_string(object, selection);
  if (selection.step != 1) return Value(pick(object.items(), selection), object.kind());
  return object.sublist(object.items().subspan(selection.first, selection.count), object.kind());
}

Value get_path(const Value& item, const Value& path, const Value& fallback) {
  if (path.is(Kind::none)) return item;
  const auto step_into = [&](const Value& object, const Value& key) {
    const Value found = get_item(object, key);
    return found.is(Kind::undefined) && !fallback.is(Kind::none) ? fallback : found;
  };
  if (!path.is_string()) return step_into(item, path);
  Value value = item;
  for (std::string_view rest = path.text();;) {
    const std::size_t dot = rest.find('.');
    value = step_into(value, path_key(path.substring(rest.substr(0, dot))));
    if (dot == std::string_view::npos) return value;
    rest.remove_prefix(dot + 1);
  }
}

Value path_key(const Value& step) {
  Budget::spend_on_bytes(step.text().size());
  if (step.text().find_first_not_of("0123456789") != std::string_view::npos) return step;
  const auto index = parse_integer(step.text(), 10);
  return index ? Value::integer(*index) : step;
}

std::size_t length(const Value& value) {
  if (value.has_items() && !value.is(Kind::generator)) return value.items().size();
  if (value.is_string()) return count_characters(value.text());
  if (value.is(Kind::dict)) return value.as_dict().size();
  if (value.is(Kind::undefined)) return 0;
  throw_invalid("{} has no length", value.type_name());
}

bool is_iterable(const Value& value) {
  return value.has_items() || value.is_string() || value.is(Kind::dict) ||
         value.is(Kind::undefined);
}

Value to_list(const Value& iterable) {
  if (!is_iterable(iterable)) throw_invalid("{} is not iterable", iterable.type_name());
  if (iterable.is(Kind::generator)) return iterable.consume(iterable.items().size());
  if (iterable.has_items()) return iterable.sublist(iterable.items(), Kind::list);
  if (iterable.is(Kind::dict)) return Value(view_of(iterable.as_dict(), Kind::dict_keys));
  List characters;
  if (iterable.is_string()) {
    for (std::string_view rest = iterable.text(); !rest.empty();) {
      characters.add(iterable.substring(take_character(rest).bytes).with_markup(false));
    }
  }
  return Value(std::move(characters));
}

Value pairs_of(const Value& value) {
  return value.is(Kind::dict) ? Value(view_of(value.as_dict(), Kind::dict_items)) : value;
}

Dict dict_from(const Arguments& arguments) {
  if (arguments.positional.size() > 1) throw_invalid("too many arguments");
  Dict dict;
  for (const Value& source : arguments.positional) {
    for (const Value& entry : Items(pairs_of(source))) {
      const Items pair(entry, 2);
      dict.set(pair.span()[0], pair.span()[1]);
    }
  }
  for (const auto& [name, value] : arguments.keywords) dict.set(name, value);
  return dict;
}

const Dict& require_dict(const Value& value) {
  require_defined(value);
  if (!value.is(Kind::dict)) throw_invalid("expected a dict, not {}", value.type_name());
  return value.as_dict();
}

Items::Items(const Value& iterable, std::size_t count) : Items(iterable) {
  if (size() != count) throw_invalid("cannot unpack {} values into {}", size(), count);
}

Items::Items(const Value& iterable) : list_(to_list(iterable)) {
  Budget::spend(size());
}

}  // namespace baton::jinja
