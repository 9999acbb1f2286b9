// OpenAI's Responses, as a chat completion.

#include <algorithm>

#include "baton/api/protocol.h"
#include "baton/base/budget.h"

#include "chat_body.h"

namespace baton::api {
namespace {

// OpenAI's servers would run these. They are left out, so that they do not sink the turn.
constexpr auto kHostedTools = std::to_array<std::string_view>(
    {"web_search", "file_search", "code_interpreter", "image_generation", "mcp", "tool_search"});

bool is_hosted(std::string_view type) {
  return std::ranges::any_of(kHostedTools,
                             [&](std::string_view name) { return type.starts_with(name); });
}

// The client runs it, to load tools that it has held back.
constexpr std::string_view kSearchTool = "tool_search";

bool is_clients_search(const JsonFields& item) {
  return item.string("type").value_or("").starts_with(kSearchTool) &&
         item.string("execution") == "client";
}

std::string function_name(std::string_view group, std::string_view name) {
  // Each tool of a namespace repeats its name, in the chat and in what the reply needs.
  Budget::charge_copy(3 * group.size());
  return group.empty() ? std::string(name) : fmt::format("{}__{}", group, name);
}

std::string function_name(const JsonFields& item) {
  return function_name(item.string("namespace").value_or(""), item.required_string("name"));
}

// A custom tool takes free text. A model's templates know only functions, so it gets one string.
FunctionTool wrap_custom_tool(const JsonFields& tool, FunctionTool function) {
  if (const auto grammar = tool["format"]["definition"].string()) {
    function.description += fmt::format("\n\nThe input must follow this grammar:\n{}", *grammar);
  }
  function.parameters =
      R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})";
  return function;
}

void read_tool(const JsonFields& tool, std::string_view group, ChatBody& chat) {
  const std::string_view type = tool.required_string("type");
  const bool searches = is_clients_search(tool);
  if (is_hosted(type) && !searches) return;
  if (type == "namespace" && group.empty()) {
    const std::string_view name = tool.required_string("name");
    return tool.for_each_object("tools",
                                [&](const JsonFields& inner) { read_tool(inner, name, chat); });
  }
  if (type != "function" && type != "custom" && !searches) {
    tool.reject("type", fmt::format("cannot be {}; declare it as a function or a custom tool",
                                    excerpt(type)));
  }
  const std::string_view name = searches ? kSearchTool : tool.required_string("name");
  const FunctionTool function{
      .name = function_name(group, name),
      .description = std::string(tool.string("description").value_or("")),
      .parameters = tool.object("parameters") ? tool["parameters"].text() : "",
      .is_strict = tool.boolean("strict").value_or(false)};
  WrappedTool wrapped{std::string(name), std::string(group)};
  if (type == "custom") wrapped.kind = WrappedTool::Kind::custom;
  if (searches) wrapped.kind = WrappedTool::Kind::search;
  // An input item may declare a tool again.
  if (!chat.echo().tools.emplace(function.name, wrapped).second) return;
  chat.add_tool(type == "custom" ? wrap_custom_tool(tool, function) : function);
}

void read_tools(const JsonFields& parent, ChatBody& chat) {
  parent.for_each_object("tools", [&](const JsonFields& tool) { read_tool(tool, "", chat); });
}

ContentPart read_item_part(const JsonFields& part) {
  const std::string_view type = part.required_string("type");
  if (type.ends_with("text")) return {std::string(part.required_string("text"))};
  if (type == "refusal") return {std::string(part.required_string("refusal"))};
  if (type != "input_image") part.reject("type", fmt::format("cannot be {}", excerpt(type)));
  return {std::string(part.required_string("image_url")), true};
}

std::vector<ContentPart> read_content(const JsonFields& item, std::string_view key) {
  if (!item[key].is_array()) return {{std::string(item.required_string(key))}};
  std::vector<ContentPart> content;
  item.for_each_object(key,
                       [&](const JsonFields& part) { content.push_back(read_item_part(part)); });
  return content;
}

void read_message_item(const JsonFields& message, ChatBody& chat) {
  const std::string_view role = message.required_string("role");
  if (role != "user" && role != "assistant" && role != "system" && role != "developer") {
    message.reject("role", "must be user, assistant, system or developer");
  }
  for (ContentPart& part : read_content(message, "content")) {
    if (role == "user") {
      chat.add_user(std::move(part));
    } else if (part.is_image_url) {
      message.reject("content", "can hold an image only in a user's message");
    } else if (role == "assistant") {
      chat.add_answer(part.text);
    } else {
      chat.add_instructions(part.text);
    }
  }
}

// Another server's reasoning comes only as a summary, if at all.
void read_reasoning(const JsonFields& item, ChatBody& chat) {
  item.for_each_object(
      item.array("content").empty() ? "summary" : "content",
      [&](const JsonFields& part) { chat.add_reasoning(part.required_string("text")); });
}

void read_search_item(const JsonFields& item, ChatBody& chat) {
  const std::string_view id = item.required_string("call_id");
  if (item.string("type") == "tool_search_call")
    return chat.add_call(id, kSearchTool, item["arguments"].text());
  read_tools(item, chat);
  std::vector<std::string_view> names;
  for (const Json& tool : item.array("tools")) names.push_back(tool["name"].string().value_or(""));
  chat.add_result(
      id, {{names.empty() ? "No tools were found." : "Now among the tools: " + comma_list(names)}});
}

void read_item(const JsonFields& item, ChatBody& chat) {
  const std::string_view type = item.string("type").value_or("message");
  if (type == "message") return read_message_item(item, chat);
  if (type == "reasoning") return read_reasoning(item, chat);
  if (type == "function_call") {
    return chat.add_call(item.required_string("call_id"), function_name(item),
                         item.string("arguments").value_or(""));
  }
  if (type == "custom_tool_call") {
    std::string arguments;
    JsonWriter(arguments).begin_object().field("input", item.required_string("input")).end_object();
    return chat.add_call(item.required_string("call_id"), function_name(item), arguments);
  }
  if (type == "function_call_output" || type == "custom_tool_call_output") {
    return chat.add_result(item.required_string("call_id"), read_content(item, "output"));
  }
  if (is_clients_search(item)) return read_search_item(item, chat);
  if (type == "additional_tools" || type == "tool_search_output") return read_tools(item, chat);
  if (!is_hosted(type)) item.reject("type", fmt::format("cannot be {}", excerpt(type)));
}

void read_responses_tool_choice(const JsonFields& body, ChatBody& chat) {
  if (!body["tool_choice"].is_object()) {
    chat.fields().field_if_set("tool_choice", body.string("tool_choice"));
    return;
  }
  const JsonFields choice = *body.object("tool_choice");
  const std::string_view type = choice.required_string("type");
  if (type == "function" || type == "custom") return chat.force_tool(function_name(choice));
  if (type != "allowed_tools") choice.reject("type", "must be function, custom or allowed_tools");

  JsonWriter& json = chat.fields().key("tool_choice").begin_object().field("type", type);
  json.key("allowed_tools").begin_object().field("mode", choice.required_string("mode"));
  json.key("tools").begin_array();
  choice.for_each_object("tools", [&](const JsonFields& tool) {
    if (is_hosted(tool.required_string("type"))) return;
    json.begin_object().field("type", "function").key("function");
    json.begin_object().field("name", function_name(tool)).end_object().end_object();
  });
  json.end_array().end_object().end_object();
}

void read_text_format(const JsonFields& format, ChatBody& chat) {
  const std::string_view type = format.required_string("type");
  if (type == "json_object") return chat.require_json({});
  if (type == "text") return;
  if (type != "json_schema") format.reject("type", "must be text, json_object or json_schema");
  if (!format.object("schema")) format.reject("schema", "is required");
  chat.require_json(format["schema"]);
}

void refuse_what_is_not_here(const JsonFields& body) {
  for (const char* key : {"previous_response_id", "conversation", "background", "prompt"}) {
    refuse_if_set(body, key,
                  "this server keeps no state, so send the whole conversation as 'input'");
  }
  constexpr std::string_view kUseChat = "asks for logprobs, which only chat completions give";
  if (body.integer("top_logprobs", 0) > 0) body.reject("top_logprobs", kUseChat);
  for (const Json& wanted : body.array("include")) {
    if (wanted.string() == "message.output_text.logprobs") body.reject("include", kUseChat);
  }
}

// A response repeats these.
std::string write_echo(const JsonFields& body) {
  constexpr auto kDefaults = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"instructions", "null"},
       {"max_output_tokens", "null"},
       {"metadata", "{}"},
       {"parallel_tool_calls", "true"},
       {"reasoning", "null"},
       {"temperature", "null"},
       {"text", R"({"format":{"type":"text"}})"},
       {"tool_choice", R"("auto")"},
       {"tools", "[]"},
       {"top_p", "null"}});
  std::string fields;
  JsonWriter json(fields);
  for (const auto& [key, absent] : kDefaults)
    json.key(key).raw(body[key].is_set() ? body[key].text() : absent);
  json.field("store", false);
  return fields;
}

}  // namespace

Translation translate_responses(const JsonFields& body, const chat::Model& model) {
  refuse_what_is_not_here(body);
  ChatBody chat(body, model);
  read_tools(body, chat);
  chat.add_instructions(body.string("instructions").value_or(""));
  if (body["input"].is_array()) {
    body.for_each_object("input", [&](const JsonFields& item) { read_item(item, chat); });
  } else {
    chat.add_user({std::string(body.required_string("input"))});
  }

  read_responses_tool_choice(body, chat);
  if (const auto text = body.object("text")) {
    if (const auto format = text->object("format")) read_text_format(*format, chat);
  }
  if (const auto reasoning = body.object("reasoning")) {
    if (const auto effort = reasoning->string("effort")) chat.set_effort(*effort);
  }
  chat.fields()
      .field_if_set("parallel_tool_calls", body.boolean("parallel_tool_calls"))
      .field_if_set("max_tokens", body.integer("max_output_tokens", 1));
  chat.echo().fields = write_echo(body);
  return std::move(chat).finish();
}

}  // namespace baton::api
