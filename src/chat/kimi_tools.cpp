// JSON schemas as TypeScript declarations, with every quirk of Kimi K2.5's tool_declaration_ts.py,
// since the model was trained on its output. A `$ref` is written as a name and never expanded.

#include "kimi_tools.h"

#include <algorithm>
#include <map>
#include <set>

#include "baton/base/json_writer.h"
#include "baton/chat/prompt_text.h"

#include "json_text.h"

namespace baton::chat {
namespace {

// Of a key that comes twice, Python keeps the last value.
void write_with_sorted_keys(Json value, JsonWriter& json) {
  Budget::spend(8);
  if (value.is_array()) {
    json.begin_array();
    for (const Json& item : value.items()) write_with_sorted_keys(item, json);
    json.end_array();
  } else if (value.is_object()) {
    std::map<std::string_view, Json> members;
    for (const auto& [key, member] : value.members()) members[key] = member;
    json.begin_object();
    for (const auto& [key, member] : members) write_with_sorted_keys(member, json.key(key));
    json.end_object();
  } else {
    json.raw(value.text());
  }
}

bool has_key(Json object, std::string_view key) {
  return object[key].type() != Json::Type::missing;
}

// As Python's `if` sees it.
bool is_truthy(Json value) {
  if (value.is_array()) return !value.items().empty();
  if (value.is_object()) return !value.members().empty();
  return value.is_set() && value.boolean() != false && value.number() != 0.0 &&
         value.string() != "";
}

// Throws a Failure where the original raises an exception.
void expect(bool has_typescript_form) {
  if (!has_typescript_form) throw_invalid("the schema has no TypeScript form");
}

enum class Shape : std::uint8_t {
  any,
  never,
  reference,
  any_of,
  choice,
  types,
  object,
  array,
  scalar
};

Shape shape_of(Json schema) {
  Budget::spend(8);
  if (const auto allows_all = schema.boolean()) return *allows_all ? Shape::any : Shape::never;
  expect(schema.is_object());
  if (has_key(schema, "$ref")) return Shape::reference;
  if (has_key(schema, "anyOf")) return Shape::any_of;
  if (has_key(schema, "enum")) return Shape::choice;
  const Json type = schema["type"];
  if (type.is_array()) return Shape::types;
  if (type.string() == "object") return Shape::object;
  if (type.string()) return type.string() == "array" ? Shape::array : Shape::scalar;
  expect(!is_truthy(schema));
  return Shape::any;
}

std::string_view name_in_union(Json type) {
  const std::string_view name = type.string().value_or("");
  if (name == "integer") return "number";
  if (name == "object") return "{}";
  if (name == "array") return "Array<any>";
  expect(name == "string" || name == "number" || name == "boolean" || name == "null");
  return name;
}

std::string_view referenced_name(Json schema) {
  const std::string_view target = schema["$ref"].string().value_or("");
  return target == "#" ? "parameters" : target.substr(target.rfind('/') + 1);
}

// Goes through one function's schemas in the original's order, in which a definition must be met
// before a reference to it. It collects the definitions, and throws at what cannot be written.
class SchemaSurvey {
 public:
  void visit(Json schema) {
    const Shape shape = shape_of(schema);
    if (shape == Shape::reference) visit_reference(schema);
    if (shape == Shape::choice) check_choices(schema);
    if (shape == Shape::object) visit_object(schema);
    if (shape == Shape::array && is_truthy(schema["items"])) visit(schema["items"]);
    if (shape == Shape::types) std::ranges::for_each(schema["type"].items(), name_in_union);
    if (shape != Shape::any_of) return;
    expect(schema["anyOf"].is_array());
    for (const Json& variant : schema["anyOf"].items()) visit(variant);
  }

  void visit_object(Json schema) {
    expect(schema["$defs"].is_object() || !is_truthy(schema["$defs"]));
    for (const auto& [name, definition] : schema["$defs"].members()) {
      const auto [place, is_new] = places_.emplace(name, definitions_.size());
      if (is_new) definitions_.emplace_back();
      definitions_[place->second] = {name, definition};
    }
    if (schema["additionalProperties"].is_object()) visit(schema["additionalProperties"]);
    if (!has_key(schema, "properties")) return;
    expect(schema["properties"].is_object());
    expect(schema["required"].is_array() || !has_key(schema, "required"));
    for (const auto& [name, property] : schema["properties"].members()) visit(property);
  }

  bool refers_to_root() const { return refers_to_root_; }
  const std::vector<Json::Member>& definitions() const { return definitions_; }

 private:
  void visit_reference(Json schema) {
    const std::string_view target = schema["$ref"].string().value_or("");
    if (target == "#") {
      refers_to_root_ = true;
      return;
    }
    const auto place = places_.find(referenced_name(schema));
    expect(target.starts_with("#/$defs/") && place != places_.end() &&
           definitions_[place->second].second.is_object());
  }

  static void check_choices(Json schema) {
    expect(schema["enum"].is_array());
    std::optional<std::string_view> type = schema["type"].string();
    if (schema["type"].is_array()) {
      const std::vector<Json> types = schema["type"].items();
      const bool is_pair = types.size() == 2;
      expect(types.size() == 1 ||
             (is_pair && std::ranges::count(types, "null", &Json::string) > 0));
      type = types[is_pair && types[0].string() == "null" ? 1 : 0].string();
    }
    for (const Json& value : schema["enum"].items()) {
      Budget::spend(2);
      if (!value.is_set()) continue;
      // To Python, a boolean is an integer.
      const bool is_boolean = value.type() == Json::Type::boolean;
      if (type == "string") expect(value.string().has_value());
      if (type == "number") expect(is_boolean || value.number());
      if (type == "integer") expect(is_boolean || value.type() == Json::Type::integer);
      if (type == "boolean") expect(is_boolean);
    }
  }

  std::vector<Json::Member> definitions_;  // in the order in which their names first came
  std::map<std::string_view, std::size_t> places_;
  bool refers_to_root_ = false;
};

// The keywords that are noted in a comment, in the order in which they are written.
std::vector<std::string_view> noted_keywords(Json schema) {
  const Shape shape = shape_of(schema);
  const auto type = shape == Shape::scalar ? schema["type"].string() : std::nullopt;
  std::vector<std::string_view> keywords;
  if (shape == Shape::array) keywords = {"maxItems", "minItems"};
  if (type == "string") keywords = {"maxLength", "minLength", "pattern"};
  if (type == "number" || type == "integer") keywords = {"maximum", "minimum"};
  std::erase_if(keywords, [&](std::string_view keyword) { return !has_key(schema, keyword); });
  return keywords;
}

// Everything goes straight into one text, so the cost does not grow with the depth of a schema.
class DeclarationWriter {
 public:
  std::string write(std::span<const Json> tools) && {
    out_.append("# Tools\n\n## functions\nnamespace functions {\n");
    for (const Json& tool : tools) write_function(tool["function"]);
    return std::move(out_.append("}\n").text);
  }

 private:
  void write_function(Json function) {
    const Json parameters = function["parameters"];
    expect(parameters.is_object() || !is_truthy(parameters));
    SchemaSurvey survey;
    survey.visit_object(parameters);
    const bool is_recursive = survey.refers_to_root();
    if (is_recursive) {
      out_.append("interface parameters ");
      write_fields(fields_of(parameters), Json(), 0);
      out_.append("\n");
    }
    // A copy, since a definition may hold further ones. Those are not written.
    for (const auto& [name, definition] : std::vector(survey.definitions())) {
      expect(definition.is_object());
      survey.visit(definition);
      write_description(definition, 0);
      out_.append("interface ").append(name).append(" ");
      write_type(definition, 0);
      out_.append("\n");
    }
    write_description(function, 0);
    out_.append("type ").append(function["name"].string().value_or("")).append(" = (_: ");
    if (is_recursive) out_.append("parameters");
    if (!is_recursive) write_object(parameters, 0);
    out_.append(") => any;\n");
  }

  PromptText& indent(std::size_t depth) { return out_.append(std::string(2 * depth, ' ')); }

  void write_description(Json owner, std::size_t depth) {
    const Json description = owner["description"];
    if (!is_truthy(description)) return;
    expect(description.string().has_value());
    const std::string_view text = description.string().value_or("");
    for (std::size_t begin = 0; begin <= text.size();) {
      const std::size_t end = std::min(text.find('\n', begin), text.size());
      if (end > begin) indent(depth).append("// ").append(text.substr(begin, end - begin));
      out_.append("\n");
      begin = end + 1;
    }
  }

  void write_comments(Json schema, std::size_t depth) {
    write_description(schema, depth);
    const std::vector<std::string_view> keywords = noted_keywords(schema);
    if (keywords.empty()) return;
    indent(depth);
    for (std::string_view lead = "// "; const std::string_view keyword : keywords) {
      out_.append(std::exchange(lead, ", ")).append(keyword).append(": ");
      out_.append(python_str(schema[keyword]));
    }
    out_.append("\n");
  }

  template <class Write>
  void write_alternatives(Json list, Write write_one) {
    for (std::string_view lead; const Json& item : list.items()) {
      out_.append(std::exchange(lead, " | "));
      write_one(item);
    }
  }

  void write_type(Json schema, std::size_t depth) {
    const Shape shape = shape_of(schema);
    if (shape == Shape::object) return write_object(schema, depth);
    if (shape == Shape::array) return write_array(schema["items"], depth);
    if (shape == Shape::any_of)
      return write_alternatives(schema["anyOf"], [&](Json each) { write_type(each, depth); });
    if (shape == Shape::types)
      return write_alternatives(schema["type"],
                                [&](Json each) { out_.append(name_in_union(each)); });
    if (shape == Shape::choice) {
      return write_alternatives(schema["enum"], [&](Json each) {
        const std::string_view quote = each.string() ? "\"" : "";
        out_.append(quote).append(python_str(each)).append(quote);
      });
    }
    std::string_view name =
        schema["type"].string().value_or(shape == Shape::never ? "null" : "any");
    if (name == "integer") name = "number";
    out_.append(shape == Shape::reference ? referenced_name(schema) : name);
  }

  void write_array(Json items, std::size_t depth) {
    out_.append("Array<");
    if (!is_truthy(items)) {
      out_.append("any");
    } else if (!is_truthy(items["description"]) && noted_keywords(items).empty()) {
      write_type(items, depth);
    } else {
      out_.append("\n");
      write_comments(items, depth + 1);
      indent(depth + 1);
      write_type(items, depth + 1);
      out_.append("\n");
      indent(depth);
    }
    out_.append(">");
  }

  struct Field {
    std::string_view name;
    Json schema;
    bool is_required = false;
  };

  static std::vector<Field> fields_of(Json object) {
    std::set<std::string_view> required;
    for (const Json& name : object["required"].items()) {
      Budget::spend(4);
      if (const auto text = name.string()) required.insert(*text);
    }
    std::vector<Field> fields;
    for (const auto& [name, schema] : object["properties"].members())
      fields.push_back({name, schema, required.contains(name)});
    return fields;
  }

  void write_object(Json object, std::size_t depth) {
    std::vector<Field> fields = fields_of(object);
    std::ranges::sort(fields, {},
                      [](const Field& field) { return std::pair(!field.is_required, field.name); });
    write_fields(fields, object["additionalProperties"], depth);
  }

  // `others` is the schema of any further field.
  void write_fields(std::span<const Field> fields, Json others, std::size_t depth) {
    out_.append("{");
    std::string_view lead = "\n";
    for (const Field& field : fields) {
      out_.append(std::exchange(lead, ",\n"));
      write_comments(field.schema, depth + 1);
      if (const Json value = field.schema["default"]; value.is_set()) {
        indent(depth + 1).append("// Default: ");
        out_.append(value.boolean() ? python_str(value) : python_json(value)).append("\n");
      }
      indent(depth + 1).append(field.name).append(field.is_required ? ": " : "?: ");
      write_type(field.schema, depth + 1);
    }
    if (others.is_set()) {
      out_.append(lead);
      indent(depth + 1).append("[k: string]: ");
      if (others.boolean() == false) out_.append("never");
      if (others.boolean() != false) write_type(others, depth + 1);
    }
    if (!fields.empty() || others.is_set()) {
      out_.append("\n");
      indent(depth);
    }
    out_.append("}");
  }

  PromptText out_;  // which charges the Budget
};

}  // namespace

void add_kimi_tool_variables(std::span<const Json> tools, jinja::Origin origin,
                             jinja::Variables& variables) {
  if (tools.empty()) return;
  std::string text;
  JsonWriter json(text);
  json.begin_array();
  for (const Json& tool : tools) write_with_sorted_keys(tool, json);
  json.end_array();
  Budget::charge_copy(text.size());
  JsonParser parser;
  const Json sorted = value_or_throw(parser.parse(text));
  variables.emplace_back("tools", jinja::Value::from_json(sorted, origin));
  const auto declarations = catching([&] { return DeclarationWriter().write(sorted.items()); });
  variables.emplace_back(kTypescriptToolsVariable, declarations
                                                       ? jinja::Value::string(*declarations, origin)
                                                       : jinja::Value());
}

}  // namespace baton::chat
