// Anthropic's Messages.

#include <algorithm>

#include "baton/base/text.h"

#include "conversation_builder.h"
#include "thinking.h"
#include "unreadable_parts.h"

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

chat::Attachment read_image(const JsonFields& source, ConversationBuilder& chat) {
  const std::string_view kind = source.required_string("type");
  if (kind == "url") return {.field = source.path_of("url"), .url = source.required_string("url")};
  if (kind != "base64") return {chat::Attachment::Kind::file, source.path_of("type")};
  return {.field = source.path_of("data"),
          .url = chat.keep(fmt::format("data:{};base64,{}", source.required_string("media_type"),
                                       source.required_string("data")))};
}

ContentPart read_part(const JsonFields& block, ConversationBuilder& chat) {
  const std::string_view type = block.required_string("type");
  if (type == "text") return {block.required_string("text")};
  if (type == "tool_reference") return {block.required_string("tool_name")};
  const Json source = block["source"];
  if (type == "image") return {.attachment = read_image(block.required_object("source"), chat)};
  if (source["type"].string() == "text")
    return {block.required_object("source").required_string("data")};
  if (std::string words = gather_words(type == "document" ? source : block.json()); !words.empty())
    return {chat.keep(std::move(words))};
  return {.attachment = chat::Attachment{attachment_kind(type), block.path_of("type")}};
}

void read_instructions(const JsonFields& parent, std::string_view key, ConversationBuilder& chat) {
  const auto add = [&](std::string_view text) {
    chat.add_instructions(without_billing_line(text));
  };
  for_each_block(parent, key, add,
                 [&](const JsonFields& block) { add(block.string("text").value_or("")); });
}

void read_user_block(const JsonFields& block, ConversationBuilder& chat) {
  if (block.string("type") != "tool_result") return chat.add_user(read_part(block, chat));
  std::vector<ContentPart> content;
  for_each_block(
      block, "content", [&](std::string_view text) { content.push_back({text}); },
      [&](const JsonFields& inner) { content.push_back(read_part(inner, chat)); });
  chat.add_result(block.required_string("tool_use_id"), std::move(content));
}

void read_assistant_block(const JsonFields& block, ConversationBuilder& chat) {
  const std::string_view type = block.required_string("type");
  if (type == "text") return chat.add_answer(block.required_string("text"));
  if (type == "thinking") return chat.add_reasoning(block.required_string("thinking"));
  if (type == "tool_use") {
    return chat.add_call({block.required_string("id"), block.required_string("name"),
                          block["input"],
                          chat.keep(block["input"].is_set() ? block["input"].text() : "{}")});
  }
  if (type == "compaction") return chat.add_answer(chat.keep(gather_words(block.json())));
  // Any other block holds what another server has hidden or has run itself, and is left out.
}

void read_anthropic_message(const JsonFields& message, ConversationBuilder& chat) {
  const std::string_view role = message.required_string("role");
  chat.set_field(message.path());
  if (!message["content"].is_set()) message.reject("content", "is required");
  if (role == "system") return read_instructions(message, "content", chat);
  if (role == "user") {
    return for_each_block(
        message, "content", [&](std::string_view text) { chat.add_user({text}); },
        [&](const JsonFields& block) { read_user_block(block, chat); });
  }
  if (role != "assistant") message.reject("role", "must be user, assistant or system");
  for_each_block(
      message, "content", [&](std::string_view text) { chat.add_answer(text); },
      [&](const JsonFields& block) { read_assistant_block(block, chat); });
}

void read_tool(const JsonFields& tool, ConversationBuilder& chat) {
  constexpr auto kHosted = std::to_array<std::string_view>(
      {"web_search", "web_fetch", "code_execution", "tool_search", "mcp_toolset", "advisor"});
  const std::string_view type = tool.string("type").value_or("custom");
  if (std::ranges::any_of(kHosted, [&](std::string_view name) { return type.starts_with(name); }))
    return chat.skip_hosted_tool(tool);
  if (type != "custom") tool.reject("type", "is a tool whose schema only Anthropic's models know");
  chat.add_tool({.name = tool.required_string("name"),
                 .description = std::string(tool.string("description").value_or("")),
                 .parameters = tool.object("input_schema") ? tool["input_schema"].text() : "",
                 .is_strict = tool.boolean("strict").value_or(false)});
}

void read_tool_choice(const JsonFields& choice, chat::ToolUse& use) {
  const std::string_view type = choice.required_string("type");
  use.parallel = choice.boolean("disable_parallel_tool_use") != true;
  if (type == "tool") return use.force(choice.required_string("name"));
  if (type != "auto" && type != "none" && type != "any")
    choice.reject("type", "must be auto, any, tool or none");
  use.choice = type == "any" ? chat::ToolChoice::required : read_tool_mode(choice, "type");
}

// Thinking is off unless it is asked for, since such a client reads the first block as its answer.
bool asks_for_thinking(const JsonFields& body) {
  const auto thinking = body.object("thinking");
  return thinking && thinking->required_string("type") != "disabled";
}

}  // namespace

Input read_messages_input(const JsonFields& body, Target target) {
  refuse_if_set(body, "mcp_servers", "this server calls no tools itself");
  refuse_if_set(body, "container", "this server runs no code");
  ConversationBuilder chat(body, target,
                           {.effort = "output_config.effort", .continuation = "messages"});
  chat.set_field("system");
  read_instructions(body, "system", chat);
  if (body.array("messages").empty()) body.reject("messages", "must hold at least one message");
  body.for_each_object("messages",
                       [&](const JsonFields& message) { read_anthropic_message(message, chat); });
  chat::Conversation& conversation = chat.conversation();
  const std::vector<chat::Message>& messages = conversation.messages;
  conversation.continue_final_message = !messages.empty() && messages.back().role == "assistant" &&
                                        messages.back().tool_calls.empty();
  conversation.add_generation_prompt = !conversation.continue_final_message;

  body.for_each_object("tools", [&](const JsonFields& tool) { read_tool(tool, chat); });
  if (const auto choice = body.object("tool_choice"))
    read_tool_choice(*choice, conversation.tool_use);
  const auto output = body.object("output_config");
  if (const auto effort = output ? output->string("effort") : std::nullopt)
    set_effort(*effort, conversation);
  if (const auto thinking = body.object("thinking")) read_thinking_object(*thinking, conversation);
  conversation.enable_thinking = asks_for_thinking(body);
  return std::move(chat).finish();
}

Options read_messages_options(const JsonFields& body, const chat::Model& model) {
  Options options = read_common_options(body, model, body.required_integer("max_tokens", 1));
  if (!body.array("stop_sequences").empty())
    options.text.stop_strings = read_stop_strings(body, "stop_sequences");
  options.shows_reasoning = asks_for_thinking(body);
  const auto output = body.object("output_config");
  auto format = output ? output->object("format") : std::nullopt;
  if (!format) format = body.object("output_format");
  if (format) options.sampling.constraint = read_schema(*format);
  return options;
}

}  // namespace baton::api
