#include "function_tools.h"

namespace baton::api {

void write_function_tool(JsonWriter& json, const FunctionTool& tool) {
  json.begin_object().field("type", "function").key("function").begin_object();
  json.field("name", tool.name).field("description", tool.description);
  json.key("parameters")
      .raw(tool.parameters.empty() ? R"({"type":"object","properties":{}})" : tool.parameters);
  if (tool.is_strict) json.field("strict", true);
  json.end_object().end_object();
}

void set_tools(std::string_view json, Input& input) {
  const Result<Json> tools = input.tools.emplace().parse(json);
  if (!tools) reject_field("tools", "is " + tools.error().message);
  input.conversation->tools = tools->items();
  if (input.conversation->tools.size() > kMaxItems)
    reject_field("tools", fmt::format("must have at most {} entries", kMaxItems));
}

FunctionTool wrap_custom_tool(const JsonFields& tool, std::string_view name) {
  FunctionTool function{
      name, std::string(tool.string("description").value_or("")),
      R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})",
      tool.boolean("strict").value_or(false)};
  // A chat nests it once more than Responses does.
  const Json format =
      tool["format"]["grammar"].is_set() ? tool["format"]["grammar"] : tool["format"];
  if (const auto grammar = format["definition"].string())
    function.description += fmt::format("\n\nThe input must follow this grammar:\n{}", *grammar);
  return function;
}

std::string custom_arguments(std::string_view input) {
  std::string arguments;
  JsonWriter(arguments).begin_object().field("input", input).end_object();
  return arguments;
}

// The model may have left raw newlines in the string, or have been cut off.
std::string custom_input(std::string_view arguments) {
  constexpr std::size_t kLongestEscape = 6;
  JsonParser parser;
  const auto input_of = [&](std::string_view json) {
    return parser.parse(json).value_or(Json())["input"].string();
  };
  if (const auto input = input_of(arguments)) return std::string(*input);

  std::string mended;
  for (bool in_string = false, is_escaped = false; const char byte : arguments) {
    const bool is_raw = in_string && static_cast<unsigned char>(byte) < ' ';
    mended += is_raw ? fmt::format("\\u{:04x}", int{byte}) : std::string{byte};
    if (byte == '"' && !is_escaped) in_string = !in_string;
    is_escaped = byte == '\\' && !is_escaped;
  }
  if (const auto input = input_of(mended)) return std::string(*input);
  for (std::size_t cut = 0; cut <= kLongestEscape && cut < mended.size(); ++cut) {
    if (const auto input = input_of(mended.substr(0, mended.size() - cut) + "\"}"))
      return std::string(*input);
  }
  return std::string(arguments);
}

}  // namespace baton::api
