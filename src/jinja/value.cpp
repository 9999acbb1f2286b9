#include "baton/jinja/value.h"

#include <array>

#include "containers.h"
#include "instance.h"
#include "text.h"

namespace baton::jinja {
namespace {

struct LazyDict : Dict {
  Value json;
  JsonParser* parser = nullptr;  // until it has been parsed
};

LazyDict& as_lazy(void* owner) {
  return static_cast<LazyDict&>(*static_cast<Dict*>(owner));
}

}  // namespace

Value::Value(Text text) : kind_(Kind::string) {
  auto stored = make_in_arena<Text>(std::move(text));
  bytes_ = stored->bytes().data();
  size_ = stored->bytes().size();
  owner_ = std::move(stored);
}

Value::Value(List items, Kind kind) : kind_(kind) {
  auto stored = make_in_arena<List>(std::move(items));
  items_ = stored->items().data();
  size_ = stored->size();
  for (const Value& item : stored->items()) nest_around(item.nesting_);
  owner_ = std::move(stored);
}

Value::Value(Dict dict) : kind_(Kind::dict), owner_(make_in_arena<Dict>(std::move(dict))) {
  for (const auto& [key, value] : as_dict().entries()) {
    nest_around(std::max(key.nesting_, value.nesting_));
  }
}

Value::Value(std::shared_ptr<Instance> instance, int held_nesting)
    : kind_(Kind::instance), owner_(std::move(instance)) {
  nest_around(held_nesting);
}

// Destroying, comparing and printing all recurse through a value.
void Value::nest_around(int inner_nesting) {
  if (inner_nesting >= kMaxNesting) {
    throw_invalid("a value is nested deeper than {} levels", kMaxNesting);
  }
  nesting_ = std::max(nesting_, inner_nesting + 1);
}

Value Value::real(double number) {
  Value value(Kind::real, 0);
  value.real_ = number;
  return value;
}

Value Value::string(std::string_view text, Origin origin) {
  Text stored;
  stored.append(text, origin);
  return Value(std::move(stored));
}

Value Value::view(std::string_view text, Origin origin) {
  static std::array<Text, 2> owners{Text(Origin::trusted), Text(Origin::user)};
  Value value(Kind::string, 0);
  value.bytes_ = text.data() != nullptr ? text.data() : "";
  value.size_ = text.size();
  value.owner_ = {std::shared_ptr<void>(), &owners.at(std::to_underlying(origin))};
  return value;
}

Value Value::list(ArenaVector<Value> items) {
  return Value(List(std::move(items)));
}

Value Value::object(std::span<const Member> members) {
  // There is one for each message, so it is built where it stays.
  auto dict = make_in_arena<Dict>();
  dict->reserve(members.size());
  Value object(Kind::dict, 0);
  for (const auto& [key, value] : members) {
    dict->add(view(key), value);
    object.nest_around(value.nesting_);
  }
  object.owner_ = std::move(dict);
  return object;
}

Value Value::from_json(Json json, Origin origin) {
  return from_json(json, origin, string);
}

Value Value::view_json(Json json, Origin origin) {
  return from_json(json, origin, view);
}

Value Value::from_json(Json json, Origin origin, MakeString make_string) {
  Budget::spend(4);
  switch (json.type()) {
    case Json::Type::missing:
      return {};
    case Json::Type::null:
      return none();
    case Json::Type::boolean:
      return boolean(*json.boolean());
    case Json::Type::integer:
      if (const auto number = json.integer()) return integer(*number);
      return {Kind::large_integer, static_cast<std::int64_t>(*json.unsigned_integer())};
    case Json::Type::real:
      return real(*json.number());
    case Json::Type::string:
      return make_string(*json.string(), origin);
    case Json::Type::array: {
      List list;
      json.for_each_item([&](Json item) { list.add(from_json(item, origin, make_string)); });
      return Value(std::move(list));
    }
    case Json::Type::object: {
      Dict dict;
      json.for_each_member([&](std::string_view key, Json value) {
        dict.set(make_string(key, origin), from_json(value, origin, make_string));
      });
      return Value(std::move(dict));
    }
  }
  std::unreachable();
}

Value Value::lazy_object(std::string_view json, Origin origin, JsonParser& parser) {
  auto dict = make_in_arena<LazyDict>();
  dict->json = view(json, origin);
  dict->parser = &parser;
  Value object(Kind::dict, 0);
  object.is_lazy_ = true;
  object.nesting_ = JsonParser::kMaxDepth;
  object.owner_ = std::shared_ptr<Dict>(std::move(dict));
  return object;
}

void Value::parse_entries() const {
  LazyDict& dict = as_lazy(owner_.get());
  if (dict.parser == nullptr) return;
  const Json parsed = std::exchange(dict.parser, nullptr)->parse(dict.json.text()).value_or(Json());
  const Origin origin = combined_origin(dict.json);
  // These are copies, since the parser goes on to other texts.
  parsed.for_each_member([&](std::string_view key, Json value) {
    dict.set(string(key, origin), from_json(value, origin));
  });
}

Value Value::source() const {
  return is_lazy_ ? as_lazy(owner_.get()).json : Value();
}

Value Value::missing(const Value& name) {
  Value value = name.is_string() ? name.with_markup(false) : Value();
  value.kind_ = Kind::undefined;
  return value;
}

std::string_view Value::type_name() const {
  constexpr std::array<std::string_view, 14> kNames{
      "undefined", "None",  "bool",      "int",         "int",        "float",     "str",
      "list",      "tuple", "dict_keys", "dict_values", "dict_items", "generator", "dict"};
  return is(Kind::instance) ? as_instance().type_name() : kNames.at(std::to_underlying(kind_));
}

double Value::as_real() const {
  if (is(Kind::real)) return real_;
  if (is(Kind::large_integer)) return static_cast<double>(static_cast<std::uint64_t>(integer_));
  return static_cast<double>(integer_);
}

Value Value::substring(std::string_view part) const {
  Value value = *this;
  value.bytes_ = part.data();
  value.size_ = part.size();
  return value;
}

Value Value::sublist(std::span<const Value> part, Kind kind) const {
  Value value = *this;
  value.kind_ = kind;
  value.items_ = part.data();
  value.size_ = part.size();
  return value;
}

Value Value::followed_by(const Value& tail) const {
  auto& whole = *static_cast<Text*>(owner_.get());
  const bool ends_its_text = size_ > 0 && bytes_ + size_ == std::to_address(whole.bytes().end());
  if (is_extensible_ && ends_its_text && tail.size_ <= whole.room()) {
    // Other values that share the text do not see past their own ends, and no byte moves.
    whole.append(tail);
    return substring({bytes_, size_ + tail.size_});
  }
  constexpr std::size_t kSpareBytes = 128;
  Text joined;
  joined.reserve(size_ + size_ / 2 + tail.size_ + kSpareBytes);
  joined.append(*this);
  joined.append(tail);
  Value value(std::move(joined));
  value.is_markup_ = is_markup_;
  value.is_extensible_ = true;
  return value;
}

Value Value::with_markup(bool is_markup) const {
  Value value = *this;
  value.is_markup_ = is_markup;
  return value;
}

Value Value::consume(std::size_t max_items) const {
  return sublist(static_cast<List*>(owner_.get())->consume(max_items), Kind::list);
}

}  // namespace baton::jinja
