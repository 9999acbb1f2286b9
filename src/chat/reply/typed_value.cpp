#include "reply/typed_value.h"

#include <array>

#include "baton/base/json_writer.h"
#include "baton/base/text.h"

namespace baton::chat {
namespace {

using Type = Json::Type;

// No number or literal is longer.
constexpr std::size_t kMaxScalarBytes = 64;

JsonTypes type_named(Json name) {
  constexpr auto kTypes =
      std::to_array<std::pair<std::string_view, Type>>({{"string", Type::string},
                                                        {"integer", Type::real},
                                                        {"number", Type::real},
                                                        {"boolean", Type::boolean},
                                                        {"null", Type::null},
                                                        {"array", Type::array},
                                                        {"object", Type::object}});
  for (const auto& [known, type] : kTypes) {
    if (name.string() == known) return bit_of(type);
  }
  return 0;
}

// Stands for every parameter that is not named.
constexpr std::string_view kOtherParameters;

Json referred_to(Json schema, Json root) {
  const std::string_view reference = schema["$ref"].string().value_or("");
  const Json definitions = root[reference.starts_with("#/$defs/") ? "$defs" : "definitions"];
  return definitions[reference.substr(reference.rfind('/') + 1)];
}

// Returns none if the schema does not say. `steps` bounds the work, since references can loop.
JsonTypes types_of(Json schema, Json root, int& steps) {
  if (--steps < 0) return 0;
  JsonTypes types = type_named(schema["type"]);
  for (const Json& name : schema["type"].items()) types |= type_named(name);
  for (const Json& value : schema["enum"].items()) types |= bit_of(value.type());
  if (schema["const"].is_set()) types |= bit_of(schema["const"].type());
  for (const char* key : {"anyOf", "oneOf", "allOf"}) {
    for (const Json& variant : schema[key].items()) types |= types_of(variant, root, steps);
  }
  if (schema["$ref"].is_set()) types |= types_of(referred_to(schema, root), root, steps);
  if (types != 0 && schema["nullable"].boolean() == true) types |= bit_of(Type::null);
  return types;
}

void gather_parameters(Json schema, Json root, int& steps, ParameterTypes& parameters) {
  if (!schema.is_object() || --steps < 0) return;
  const auto add = [&](std::string_view name, Json property) {
    int own_steps = 32;
    const JsonTypes types = types_of(property, root, own_steps);
    parameters[std::string(name)] |= types != 0 ? types : kAnyType;
  };
  for (const auto& [name, property] : schema["properties"].members()) add(name, property);
  if (const Json others = schema["additionalProperties"]; others.is_object())
    add(kOtherParameters, others);
  gather_parameters(referred_to(schema, root), root, steps, parameters);
  for (const char* key : {"anyOf", "oneOf", "allOf"}) {
    for (const Json& variant : schema[key].items())
      gather_parameters(variant, root, steps, parameters);
  }
}

void append_escaped(std::string_view text, std::string& out) {
  std::string quoted;
  append_json_string(quoted, text);
  out.append(quoted, 1, quoted.size() - 2);
}

}  // namespace

ParameterTypes read_parameter_types(Json schema) {
  ParameterTypes parameters;
  int steps = 32;
  gather_parameters(schema, schema, steps, parameters);
  return parameters;
}

JsonTypes types_for(const ParameterTypes& declared, std::string_view name) {
  auto found = declared.find(name);
  if (found == declared.end()) found = declared.find(kOtherParameters);
  return found == declared.end() ? kAnyType : found->second;
}

void TypedValue::add(std::string_view text, std::string& out) {
  held_ += text;
  if (way_ == Way::undecided) {
    way_ = choose_way();
    if (way_ == Way::string) out += '"';
  }
  if (way_ == Way::string) append_escaped(std::exchange(held_, {}), out);
  if (way_ == Way::json) out += std::exchange(held_, {});
}

void TypedValue::finish(bool cut_short, std::string& out) {
  if (way_ == Way::undecided || way_ == Way::held) {
    if (const auto json = as_allowed_json()) {
      out += *json;
      return;
    }
    way_ = Way::string;
    append_escaped(held_, out += '"');
  }
  if (way_ == Way::string && !cut_short) out += '"';
}

// Only the first bytes count, so that the choice is the same whenever it is made.
TypedValue::Way TypedValue::choose_way() const {
  if (allowed_ == kStringType) return Way::string;
  if (held_.size() <= kMaxScalarBytes) return Way::undecided;
  const std::string_view start = trimmed(std::string_view(held_).substr(0, kMaxScalarBytes));
  const JsonTypes likely = start.starts_with('{')   ? bit_of(Type::object)
                           : start.starts_with('[') ? bit_of(Type::array)
                                                    : 0;
  if ((allowed_ & likely) == 0) return Way::string;
  return (allowed_ & kStringType) != 0 ? Way::held : Way::json;
}

std::optional<std::string> TypedValue::as_allowed_json() const {
  std::string_view text = trimmed(held_);
  // Some templates print values as Python does, and their models have learnt that.
  if (text == "True") text = "true";
  if (text == "False") text = "false";
  if (text == "None") text = "null";
  JsonParser parser;
  const Json value = parser.parse(text).value_or(Json());
  if (value.type() == Type::missing || value.string() || (allowed_ & bit_of(value.type())) == 0) {
    return std::nullopt;
  }
  return std::string(text);
}

}  // namespace baton::chat
