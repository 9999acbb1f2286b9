#include "harmony_tools.h"

#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "baton/base/budget.h"

#include "json_text.h"

namespace baton::chat {
namespace {

std::string type_of(Json schema, const std::string& indent);

bool has(Json schema, std::string_view key) {
  return schema[key].type() != Json::Type::missing;
}

// A schema's text is indented and copied again at each level that it is nested in.
void add(std::string& text, std::string_view more) {
  Budget::spend(4 + more.size() / 8);
  Budget::require_text(text.size() + more.size());
  Budget::require_memory(text.size() + more.size(), 4);
  text += more;
}

// A whole line, or nothing.
std::string comment(std::string_view indent, std::optional<std::string_view> text) {
  return text ? fmt::format("{}// {}\n", indent, *text) : "";
}

std::string nullable_type_of(Json schema, const std::string& indent) {
  const std::string type = type_of(schema, indent);
  return schema["nullable"].boolean() == true && !type.contains("null") ? type + " | null" : type;
}

// "default: VALUE". Outside a property, a string that belongs to an enum is written as JSON.
std::optional<std::string> default_note(Json schema, bool in_property) {
  if (!has(schema, "default")) return std::nullopt;
  const auto text = schema["default"].string();
  const bool is_enum = !schema["enum"].items().empty();
  if (!text || (is_enum && !in_property)) return "default: " + serde_json(schema["default"]);
  return fmt::format("default: {0}{1}{0}", is_enum ? "" : "\"", *text);
}

// " | TYPE // DESCRIPTION default: VALUE"
std::string variant_line(Json variant, const std::string& indent, bool with_description,
                         bool in_property) {
  std::vector<std::string> notes;
  if (const auto description = variant["description"].string(); description && with_description) {
    notes.emplace_back(*description);
  }
  if (const auto note = default_note(variant, in_property)) notes.push_back(*note);
  return fmt::format("{} | {}{}{}", indent, nullable_type_of(variant, indent + "   "),
                     notes.empty() ? "" : " // ", fmt::join(notes, " "));
}

std::string union_property(std::string_view key, Json property, const std::string& indent) {
  const std::vector<Json> variants = property["oneOf"].items();
  const auto description = property["description"].string();
  const bool written_above =
      description && (variants.empty() || variants[0]["description"].string() != description);

  std::string text = comment(indent, written_above ? description : std::nullopt);
  text += comment(indent, default_note(property, true));
  text += fmt::format("{}{}:\n", indent, key);
  for (std::size_t i = 0; i < variants.size(); ++i) {
    const bool repeats =
        (i == 0 && written_above) || variants[i]["description"].string() == description;
    add(text, variant_line(variants[i], indent, !repeats, true) + "\n");
  }
  return text + indent + ",\n";
}

// `key` has its question mark, if it is optional.
std::string property_lines(std::string_view key, Json property, const std::string& indent) {
  std::string text;
  if (const auto title = property["title"].string())
    text += comment(indent, title) + indent + "//\n";
  if (!has(property, "oneOf")) text += comment(indent, property["description"].string());
  const std::vector<Json> examples = property["examples"].items();
  if (!examples.empty()) text += comment(indent, "Examples:");
  for (const Json& example : examples) {
    if (example.string()) add(text, comment(indent, fmt::format("- \"{}\"", *example.string())));
  }
  if (property["oneOf"].is_array()) return text + union_property(key, property, indent);

  text += fmt::format("{}{}: {},", indent, key, nullable_type_of(property, indent + "    "));
  if (const auto note = default_note(property, true); note && !has(property, "oneOf"))
    text += " // " + *note;
  return text + "\n";
}

std::string object_type(Json schema, const std::string& indent) {
  std::set<std::string_view> required;
  for (const Json& name : schema["required"].items()) {
    if (name.string()) required.insert(*name.string());
  }
  std::string text = comment(indent, schema["description"].string()) + "{\n";
  for (const auto& [key, property] : schema["properties"].members()) {
    add(text, property_lines(fmt::format("{}{}", key, required.contains(key) ? "" : "?"), property,
                             indent));
  }
  return text + indent + "}";
}

// The strings of a list, each written by `write`, as alternatives.
template <class Write>
std::string alternatives(Json list, std::string_view if_none, Write write) {
  std::vector<std::string> names;
  for (const Json& item : list.items()) {
    if (item.string()) names.emplace_back(write(*item.string()));
  }
  return names.empty() ? std::string(if_none) : fmt::to_string(fmt::join(names, " | "));
}

std::string type_of(Json schema, const std::string& indent) {
  if (schema["oneOf"].is_array()) {
    std::string text;
    for (const Json& variant : schema["oneOf"].items())
      add(text, "\n" + variant_line(variant, indent, true, false));
    return text;
  }
  const auto type = schema["type"].string();
  if (type == "string") {
    return alternatives(schema["enum"], "string",
                        [](auto value) { return fmt::format("\"{}\"", value); });
  }
  if (type == "number" || type == "integer") return "number";
  if (type == "boolean") return "boolean";
  if (type == "array" && !has(schema, "items")) return "Array<any>";
  if (type == "array") return type_of(schema["items"], indent) + "[]";
  if (type == "object") return object_type(schema, indent);
  return alternatives(schema["type"], "any",
                      [](std::string_view name) { return name == "integer" ? "number" : name; });
}

std::string description_lines(std::string_view description) {
  std::string text;
  while (!description.empty()) {
    const std::size_t end = description.find('\n');
    std::string_view line = description.substr(0, end);
    if (end != std::string_view::npos && line.ends_with('\r')) line.remove_suffix(1);
    add(text, comment("", line));
    description.remove_prefix(end == std::string_view::npos ? description.size() : end + 1);
  }
  return text;
}

}  // namespace

std::string harmony_tools_section(std::span<const Json> tools) {
  std::string text = "# Tools\n\n## functions\n\nnamespace functions {\n\n";
  for (const Json& tool : tools) {
    const Json function = tool["function"];
    const Json parameters = function["parameters"];
    add(text, description_lines(function["description"].string().value_or("")));
    add(text, fmt::format("type {} = ({}) => any;\n\n", function["name"].string().value_or(""),
                          parameters.is_set() ? "_: " + type_of(parameters, "") : ""));
  }
  return text + "} // namespace functions";
}

}  // namespace baton::chat
