// Anthropic's Messages, as a chat completion.

#include <algorithm>

#include "baton/api/protocol.h"

#include "chat_body.h"

namespace baton::api {
namespace {

// Claude Code opens `system` with such a line. It differs for each request, and would spoil the
// cache of all that follows.
std::string_view without_billing_line(std::string_view text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return text;
  return trimmed(text.substr(std::min(text.find('\n'), text.size())));
}

// Calls `read` with each block of `key`, or `read_text` if that is a string.
template <class ReadText, class Read>
void for_each_block(const JsonFields& parent, std::string_view key, ReadText read_text, Read read) {
  if (parent[key].is_array()) return parent.for_each_object(key, read);
  if (const auto text = parent.string(key)) read_text(*text);
}

ContentPart read_part(const JsonFields& block) {
  const std::string_view type = block.required_string("type");
  if (type == "text") return {std::string(block.required_string("text"))};
  if (type == "tool_reference") return {std::string(block.required_string("tool_name"))};
  if (type != "image" && type != "document")
    block.reject("type", fmt::format("cannot be {} here", excerpt(type)));

  const JsonFields source = block.required_object("source");
  const std::string_view kind = source.required_string("type");
  if (type == "document" && kind == "text") return {std::string(source.required_string("data"))};
  if (type == "image" && kind == "url") return {std::string(source.required_string("url")), true};
  if (type != "image" || kind != "base64") {
    source.reject("type", "must be base64 or url for an image, and text for a document");
  }
  return {fmt::format("data:{};base64,{}", source.required_string("media_type"),
                      source.required_string("data")),
          true};
}

void read_instructions(const JsonFields& parent, std::string_view key, ChatBody& chat) {
  const auto add = [&](std::string_view text) {
    chat.add_instructions(without_billing_line(text));
  };
  for_each_block(parent, key, add,
                 [&](const JsonFields& block) { add(block.required_string("text")); });
}

void read_user_block(const JsonFields& block, ChatBody& chat) {
  if (block.string("type") != "tool_result") return chat.add_user(read_part(block));
  std::vector<ContentPart> content;
  for_each_block(
      block, "content", [&](std::string_view text) { content.push_back({std::string(text)}); },
      [&](const JsonFields& inner) { content.push_back(read_part(inner)); });
  chat.add_result(block.required_string("tool_use_id"), std::move(content));
}

void read_assistant_block(const JsonFields& block, ChatBody& chat) {
  const std::string_view type = block.required_string("type");
  if (type == "text") return chat.add_answer(block.required_string("text"));
  if (type == "thinking") return chat.add_reasoning(block.required_string("thinking"));
  if (type == "tool_use") {
    return chat.add_call(block.required_string("id"), block.required_string("name"),
                         block["input"].is_set() ? block["input"].text() : "{}");
  }
  // What another server has hidden or has run itself means nothing to this model.
  if (type == "redacted_thinking" || type.ends_with("_tool_use") || type.ends_with("_tool_result"))
    return;
  block.reject("type", fmt::format("cannot be {} here", excerpt(type)));
}

void read_anthropic_message(const JsonFields& message, ChatBody& chat) {
  const std::string_view role = message.required_string("role");
  if (!message["content"].is_set()) message.reject("content", "is required");
  if (role == "system") return read_instructions(message, "content", chat);
  if (role == "user") {
    return for_each_block(
        message, "content", [&](std::string_view text) { chat.add_user({std::string(text)}); },
        [&](const JsonFields& block) { read_user_block(block, chat); });
  }
  if (role != "assistant") message.reject("role", "must be user, assistant or system");
  for_each_block(
      message, "content", [&](std::string_view text) { chat.add_answer(text); },
      [&](const JsonFields& block) { read_assistant_block(block, chat); });
}

// A tool that Anthropic's servers would run is left out, so that it does not sink the turn.
void read_tool(const JsonFields& tool, ChatBody& chat) {
  constexpr auto kHosted = std::to_array<std::string_view>(
      {"web_search", "web_fetch", "code_execution", "tool_search", "mcp_toolset", "advisor"});
  const std::string_view type = tool.string("type").value_or("custom");
  if (std::ranges::any_of(kHosted, [&](std::string_view name) { return type.starts_with(name); }))
    return;
  if (type != "custom") tool.reject("type", "is a tool whose schema only Anthropic's models know");
  chat.add_tool({.name = std::string(tool.required_string("name")),
                 .description = std::string(tool.string("description").value_or("")),
                 .parameters = tool.object("input_schema") ? tool["input_schema"].text() : "",
                 .is_strict = tool.boolean("strict").value_or(false)});
}

void read_tool_choice(const JsonFields& choice, ChatBody& chat) {
  const std::string_view type = choice.required_string("type");
  if (type == "tool") {
    chat.force_tool(choice.required_string("name"));
  } else if (type == "auto" || type == "none" || type == "any") {
    chat.fields().field("tool_choice", type == "any" ? "required" : type);
  } else {
    choice.reject("type", "must be auto, any, tool or none");
  }
  if (choice.boolean("disable_parallel_tool_use") == true)
    chat.fields().field("parallel_tool_calls", false);
}

// Thinking is off unless it is asked for, since such a client reads the first block as its answer.
void read_thinking(const JsonFields& body, ChatBody& chat) {
  const auto thinking = body.object("thinking");
  const bool thinks = thinking && thinking->required_string("type") != "disabled";
  chat.set_template_argument("enable_thinking", thinks);
  chat.set_template_argument("thinking", thinks);
  chat.echo().hides_reasoning = !thinks;

  const auto output = body.object("output_config");
  if (const auto effort = output ? output->string("effort") : std::nullopt)
    chat.set_effort(*effort);
}

void read_output_format(const JsonFields& body, ChatBody& chat) {
  const auto output = body.object("output_config");
  auto format = output ? output->object("format") : std::nullopt;
  if (!format) format = body.object("output_format");
  if (!format) return;
  if (!format->object("schema")) format->reject("schema", "is required");
  chat.require_json((*format)["schema"]);
}

}  // namespace

Translation translate_messages(const JsonFields& body, const chat::Model& model,
                               OutputLimit limit) {
  refuse_if_set(body, "mcp_servers", "this server calls no tools itself");
  refuse_if_set(body, "container", "this server runs no code");
  ChatBody chat(body, model);
  read_instructions(body, "system", chat);
  if (body.array("messages").empty()) body.reject("messages", "must hold at least one message");
  body.for_each_object("messages",
                       [&](const JsonFields& message) { read_anthropic_message(message, chat); });
  if (chat.ends_with_answer()) {
    chat.fields().field("continue_final_message", true).field("add_generation_prompt", false);
  }

  body.for_each_object("tools", [&](const JsonFields& tool) { read_tool(tool, chat); });
  if (const auto choice = body.object("tool_choice")) read_tool_choice(*choice, chat);
  read_thinking(body, chat);
  read_output_format(body, chat);

  const auto max_tokens = body.integer("max_tokens", 1);
  if (!max_tokens && limit == OutputLimit::required) body.reject("max_tokens", "is required");
  chat.fields().field_if_set("max_tokens", max_tokens);
  if (!body.array("stop_sequences").empty())
    chat.fields().key("stop").raw(body["stop_sequences"].text());
  return std::move(chat).finish();
}

}  // namespace baton::api
