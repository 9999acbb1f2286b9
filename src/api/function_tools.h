#pragma once

#include "baton/base/json_writer.h"

#include "readers.h"

// Chat templates know only functions, so every other kind of tool is offered as one.
namespace baton::api {

struct FunctionTool {
  std::string_view name;
  std::string description;
  std::string parameters;  // JSON, or empty
  bool is_strict = false;
};

// Templates print a tool as JSON, in the shape that a chat gives it.
void write_function_tool(JsonWriter& json, const FunctionTool& tool);
// `json` is a list of such.
void set_tools(std::string_view json, Input& input);

// A custom tool takes free text, which becomes a function's one string.
FunctionTool wrap_custom_tool(const JsonFields& tool, std::string_view name);
std::string custom_arguments(std::string_view input);
// The way back, from what the model wrote.
std::string custom_input(std::string_view arguments);

}  // namespace baton::api
