#include "reply/parameter_types.h"

#include <array>
#include <map>
#include <vector>

#include "baton/base/budget.h"

namespace baton::chat {
namespace {

// Stands for every parameter that is not named.
constexpr std::string_view kOtherParameters;
// Allows null beside whatever other types there are. Alone it says nothing.
constexpr JsonTypes kNullable = bit_of(Json::Type::missing);
constexpr std::array kCombinators{"anyOf", "oneOf", "allOf"};

JsonTypes type_named(Json name) {
  using enum Json::Type;
  constexpr auto kTypes =
      std::to_array<std::pair<std::string_view, Json::Type>>({{"string", string},
                                                              {"integer", real},
                                                              {"number", real},
                                                              {"boolean", boolean},
                                                              {"null", null},
                                                              {"array", array},
                                                              {"object", object}});
  for (const auto& [known, type] : kTypes) {
    if (name.string() == known) return bit_of(type);
  }
  return 0;
}

class ParameterReader {
 public:
  explicit ParameterReader(Json root) {
    for (const char* section : {"$defs", "definitions"}) {
      for (const auto& [name, schema] : root[section].members()) {
        Budget::take_memory(2 * sizeof(Definition));
        definitions_.emplace(std::pair(section[0] == '$', name), Definition{schema});
      }
    }
    resolve_definitions();
    unread_.push_back(root);
  }

  ParameterTypes read() && {
    while (!unread_.empty()) {
      const Json schema = unread_.back();
      unread_.pop_back();
      read_object(schema);
    }
    return std::move(parameters_);
  }

 private:
  struct Definition {
    Json schema;
    JsonTypes types = 0;
    std::vector<Definition*> referrers;
    bool is_read = false;  // as an object whose properties are parameters
  };

  Definition* referred_to(Json schema) {
    const auto reference = schema["$ref"].string();
    if (!reference) return nullptr;
    const auto found = definitions_.find(
        {reference->starts_with("#/$defs/"), reference->substr(reference->rfind('/') + 1)});
    return found == definitions_.end() ? nullptr : &found->second;
  }

  // With the types that its references have so far. If it is part of a definition, that `referrer`
  // is noted at each of them.
  JsonTypes types_of(Json schema, Definition* referrer) {
    Budget::spend(8);
    JsonTypes types = type_named(schema["type"]);
    for (const Json& name : schema["type"].items()) types |= type_named(name);
    for (const Json& value : schema["enum"].items()) types |= bit_of(value.type());
    if (schema["const"].is_set()) types |= bit_of(schema["const"].type());
    if (schema["nullable"].boolean() == true) types |= kNullable;
    for (const char* key : kCombinators) {
      for (const Json& variant : schema[key].items()) types |= types_of(variant, referrer);
    }
    Definition* definition = referred_to(schema);
    if (definition == nullptr) return types;
    if (referrer != nullptr) definition->referrers.push_back(referrer);
    return types | definition->types;
  }

  // A definition can gain a type only a few times, so passing each gain on is linear.
  void resolve_definitions() {
    std::vector<const Definition*> changed;
    for (auto& [name, definition] : definitions_) {
      definition.types = types_of(definition.schema, &definition);
      changed.push_back(&definition);
    }
    while (!changed.empty()) {
      const Definition& source = *changed.back();
      changed.pop_back();
      for (Definition* referrer : source.referrers) {
        if ((source.types & ~referrer->types) != 0) changed.push_back(referrer);
        referrer->types |= source.types;
      }
    }
  }

  void read_object(Json schema) {
    Budget::spend(4);
    for (const auto& [name, property] : schema["properties"].members()) add(name, property);
    if (const Json others = schema["additionalProperties"]; others.is_object())
      add(kOtherParameters, others);
    Definition* definition = referred_to(schema);
    if (definition != nullptr && !std::exchange(definition->is_read, true))
      unread_.push_back(definition->schema);
    for (const char* key : kCombinators) {
      for (const Json& variant : schema[key].items()) read_object(variant);
    }
  }

  void add(std::string_view name, Json property) {
    Budget::take_memory(sizeof(ParameterTypes::value_type) + 48 + name.size());
    const JsonTypes found = types_of(property, nullptr);
    const JsonTypes types = found & ~kNullable;
    const JsonTypes or_null = types == found ? 0 : bit_of(Json::Type::null);
    parameters_[std::string(name)] |= types != 0 ? types | or_null : kAnyType;
  }

  // By whether it is under $defs, and by its name.
  std::map<std::pair<bool, std::string_view>, Definition> definitions_;
  std::vector<Json> unread_;
  ParameterTypes parameters_;
};

}  // namespace

ParameterTypes read_parameter_types(Json schema) {
  return ParameterReader(schema).read();
}

JsonTypes types_for(const ParameterTypes& declared, std::string_view name) {
  auto found = declared.find(name);
  if (found == declared.end()) found = declared.find(kOtherParameters);
  return found == declared.end() ? kAnyType : found->second;
}

}  // namespace baton::chat
