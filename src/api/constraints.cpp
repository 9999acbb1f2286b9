#include "constraints.h"

#include <array>

#include "baton/base/text.h"

#include "blank.h"

namespace baton::api {
namespace {

using generation::Constraint;
using Kind = Constraint::Kind;

// An object, or a string that holds one.
std::string read_json_text(const JsonFields& parent, std::string_view key) {
  JsonParser parser;
  const auto text = parent[key].string();
  const Json value = text ? parser.parse(*text).value_or(Json()) : parent[key];
  if (!value.is_object()) parent.reject(key, "must be a JSON object");
  return value.text();
}

std::string read_choices_as_regex(const JsonFields& parent, std::string_view key) {
  constexpr std::string_view kMetacharacters = R"(\^$.|?*+()[]{})";
  std::string regex;
  for (const Json& choice : parent.array(key)) {
    const auto text = choice.string();
    if (!text) parent.reject(key, "must be a list of strings");
    regex += regex.empty() ? '(' : '|';
    for (const char c : *text) {
      if (kMetacharacters.contains(c)) regex += '\\';
      regex += c;
    }
  }
  return regex + ')';
}

struct Spelling {
  std::string_view key;
  Kind kind;
};

constexpr auto kTopLevel = std::to_array<Spelling>({{"json_schema", Kind::json_schema},
                                                    {"regex", Kind::regex},
                                                    {"ebnf", Kind::grammar},
                                                    {"guided_json", Kind::json_schema},
                                                    {"guided_regex", Kind::regex},
                                                    {"guided_choice", Kind::regex},
                                                    {"guided_grammar", Kind::grammar}});

constexpr auto kInStructuredOutputs =
    std::to_array<Spelling>({{"json", Kind::json_schema},
                             {"json_object", Kind::json_object},
                             {"regex", Kind::regex},
                             {"choice", Kind::regex},
                             {"grammar", Kind::grammar},
                             {"structural_tag", Kind::structural_tag}});

Constraint read_one(const JsonFields& parent, Spelling spelling) {
  const auto [key, kind] = spelling;
  Constraint constraint{.kind = kind, .field = parent.path_of(key)};
  if (key.ends_with("choice")) {
    constraint.text = read_choices_as_regex(parent, key);
  } else if (kind == Kind::json_schema || kind == Kind::structural_tag) {
    constraint.text = read_json_text(parent, key);
  } else if (kind != Kind::json_object) {
    constraint.text = parent.required_string(key);
  }
  return constraint;
}

std::optional<Constraint> read_response_format(const JsonFields& format) {
  const std::string_view type = format.required_string("type");
  if (type == "text") return std::nullopt;
  if (type == "json_object") return Constraint{Kind::json_object};
  if (type == "structural_tag") return Constraint{Kind::structural_tag, format.json().text()};
  // These three are TensorRT-LLM's.
  if (type == "json") return read_one(format, {"schema", Kind::json_schema});
  if (type == "regex") return read_one(format, {"regex", Kind::regex});
  if (type == "ebnf") return read_one(format, {"ebnf", Kind::grammar});
  if (type != "json_schema") format.reject("type", "must be text, json_object or json_schema");

  const JsonFields details = format.required_object("json_schema");
  if (!details["schema"].is_set()) return Constraint{Kind::json_object};
  return read_one(details, {"schema", Kind::json_schema});
}

void read_structured_outputs(const JsonFields& outputs, std::vector<Constraint>& found) {
  for (const auto& [key, value] : outputs.json().members()) {
    if (is_blank(value)) continue;
    const auto* known = std::ranges::find(kInStructuredOutputs, key, &Spelling::key);
    if (known == kInStructuredOutputs.end())
      outputs.reject(excerpt(key), "is not supported by this server");
    found.push_back(read_one(outputs, *known));
  }
}

}  // namespace

std::optional<Constraint> read_constraint(const JsonFields& body) {
  std::vector<Constraint> found;
  if (const auto format = body.object("response_format")) {
    if (const auto constraint = read_response_format(*format))
      found.push_back({constraint->kind, constraint->text, "response_format"});
  }
  for (const Spelling& spelling : kTopLevel) {
    if (!is_blank(body[spelling.key])) found.push_back(read_one(body, spelling));
  }
  if (const auto outputs = body.object("structured_outputs"))
    read_structured_outputs(*outputs, found);

  if (found.size() > 1)
    body.reject(found[1].field, fmt::format("cannot be combined with '{}'", found[0].field));
  return found.empty() ? std::nullopt : std::optional(std::move(found[0]));
}

}  // namespace baton::api
