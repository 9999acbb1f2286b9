#include "tool_use.h"

#include <set>

#include "baton/base/text.h"

namespace baton::api {
namespace {

using chat::ToolChoice;

ToolChoice read_mode(const JsonFields& parent, std::string_view key) {
  constexpr std::array<std::string_view, 3> kModes{"none", "auto", "required"};
  const std::string_view mode = parent.string(key).value_or("auto");
  if (std::ranges::count(kModes, mode) == 0) parent.reject(key, "must be none, auto or required");
  return from_name<ToolChoice>(kModes, mode);
}

std::string_view read_name(const JsonFields& tool) {
  return tool.required_object("function").required_string("name");
}

void read_choice_object(const JsonFields& choice, chat::ToolUse& use) {
  if (choice.string("type") != "allowed_tools") {
    use.choice = ToolChoice::required;
    use.allowed = {read_name(choice)};
    // A named tool is called once.
    use.parallel = false;
    return;
  }
  const JsonFields allowed = choice.required_object("allowed_tools");
  use.choice = read_mode(allowed, "mode");
  allowed.for_each_object("tools",
                          [&](const JsonFields& tool) { use.allowed.insert(read_name(tool)); });
  if (use.allowed.empty()) allowed.reject("tools", "must name at least one tool");
}

}  // namespace

chat::ToolUse read_tool_use(const JsonFields& body, const std::vector<Json>& tools) {
  chat::ToolUse use{.parallel = body.boolean("parallel_tool_calls").value_or(true)};
  if (body["tool_choice"].is_object()) {
    read_choice_object(*body.object("tool_choice"), use);
  } else {
    use.choice = read_mode(body, "tool_choice");
  }

  std::set<std::string_view> unknown = use.allowed;
  for (const Json& tool : tools) unknown.erase(tool["function"]["name"].string().value_or(""));
  if (!unknown.empty()) {
    body.reject(
        "tool_choice",
        fmt::format("names '{}', which is not among the tools that this server can offer the model",
                    excerpt(*unknown.begin())));
  }
  if (use.choice == ToolChoice::required && tools.empty())
    body.reject("tool_choice", "needs 'tools'");
  return use;
}

}  // namespace baton::api
