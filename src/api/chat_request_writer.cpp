// A request as the chat completion that an engine is sent, where that is not the client's own body.

#include <algorithm>

#include "baton/api/request.h"
#include "baton/base/json_writer.h"

#include "attachments.h"
#include "thinking.h"

namespace baton::api {
namespace {

void write_chat_content(JsonWriter& json, const chat::Message& message) {
  if (message.attachments.empty() && message.text_parts.size() <= 1) {
    json.value(message.text_parts.empty() ? "" : message.text_parts[0]);
    return;
  }
  json.begin_array();
  auto attachment = message.attachments.begin();
  for (std::size_t part = 0; part < message.text_parts.size(); ++part) {
    if (attachment == message.attachments.end() || attachment->part != part) {
      json.begin_object()
          .field("type", "text")
          .field("text", message.text_parts[part])
          .end_object();
    } else if (attachment->chat_part.is_set()) {
      json.raw(attachment++->chat_part.text());
    } else {
      json.begin_object().field("type", "image_url").key("image_url");
      json.begin_object().field("url", attachment++->url).end_object().end_object();
    }
  }
  json.end_array();
}

void write_chat_call(JsonWriter& json, const chat::ToolCall& call) {
  const bool is_only_an_object = call.arguments_text.empty() && call.arguments.is_object();
  json.begin_object().field_if_set("id", call.id).field("type", "function").key("function");
  json.begin_object().field("name", call.name);
  json.field("arguments",
             is_only_an_object ? call.arguments.text() : std::string(call.arguments_text));
  json.end_object().end_object();
}

void write_chat_messages(JsonWriter& json, const chat::Conversation& conversation) {
  json.key("messages").begin_array();
  for (const chat::Message& message : conversation.messages) {
    json.begin_object().field("role", message.role).key("content");
    write_chat_content(json, message);
    // vLLM reads the first of these, and SGLang the second.
    json.field_if_set("reasoning", message.reasoning)
        .field_if_set("reasoning_content", message.reasoning);
    if (!message.tool_calls.empty()) {
      json.key("tool_calls").begin_array();
      for (const chat::ToolCall& call : message.tool_calls) write_chat_call(json, call);
      json.end_array();
    }
    json.field_if_set("name", message.name).field_if_set("tool_call_id", message.tool_call_id);
    json.end_object();
  }
  json.end_array();
}

void write_tool_use(JsonWriter& json, const chat::ToolUse& use, bool has_choice) {
  const auto write_name = [&](std::string_view name) {
    json.begin_object().field("type", "function").key("function");
    json.begin_object().field("name", name).end_object().end_object();
  };
  const std::string_view mode = chat::kToolChoiceNames.at(std::to_underlying(use.choice));
  const bool is_forced = mode == "required" && use.allowed.size() == 1 && !use.parallel;
  if (!use.parallel && !is_forced) json.field("parallel_tool_calls", false);
  if (!has_choice) return;
  json.key("tool_choice");
  if (is_forced) return write_name(*use.allowed.begin());
  if (use.allowed.empty()) {
    json.value(mode);
    return;
  }
  json.begin_object().field("type", "allowed_tools").key("allowed_tools").begin_object();
  json.field("mode", mode).key("tools").begin_array();
  for (const std::string_view name : use.allowed) write_name(name);
  json.end_array().end_object().end_object();
}

void write_tools(JsonWriter& json, const chat::Conversation& conversation, const JsonFields& body) {
  if (conversation.keeps_tools_from_engine) return;
  json.key("tools").begin_array();
  for (const Json& tool : conversation.tools) json.raw(tool.text());
  write_tool_use(json.end_array(), conversation.tool_use, body["tool_choice"].is_set());
}

// Every engine's own field takes these three.
bool is_common_effort(std::optional<std::string_view> effort) {
  return !effort || effort == "low" || effort == "medium" || effort == "high";
}

// As arguments of the template, which all engines pass on as they are.
void write_thinking(JsonWriter& json, const chat::Conversation& conversation) {
  const auto effort = conversation.reasoning_effort;
  if (is_common_effort(effort)) json.field_if_set("reasoning_effort", effort);
  std::string arguments;
  JsonWriter inner(arguments);
  const auto thinks =
      conversation.flag_argument().or_else([&] { return conversation.enable_thinking; });
  for (const char* name : {"enable_thinking", "thinking"}) {
    if (!conversation.argument(name).is_set()) inner.field_if_set(name, thinks);
  }
  if (!is_common_effort(effort)) inner.field("reasoning_effort", *effort);
  inner.field_if_set("thinking_budget", conversation.thinking_budget);
  for (const auto& [key, value] : conversation.template_arguments) {
    if (key != "reasoning_effort" || !effort) inner.key(key).raw(value.text());
  }
  if (!arguments.empty()) json.key("chat_template_kwargs").raw('{' + arguments + '}');
}

void write_response_format(JsonWriter& json, const generation::Constraint& answer) {
  const bool has_schema = answer.kind == generation::Constraint::Kind::json_schema;
  json.key("response_format")
      .begin_object()
      .field("type", has_schema ? "json_schema" : "json_object");
  if (has_schema)
    json.key("json_schema")
        .begin_object()
        .field("name", "output")
        .key("schema")
        .raw(answer.text)
        .end_object();
  json.end_object();
}

}  // namespace

std::string write_as_chat(const Request& request, const JsonFields& body, bool allow_media_urls) {
  const chat::Conversation& conversation = *request.input->conversation;
  for (const chat::Message& message : conversation.messages) {
    for (const chat::Attachment& image : message.attachments)
      check_location("url", image.url, image.field, allow_media_urls);
  }

  std::string text;
  JsonWriter json(text);
  write_chat_messages(json.begin_object(), conversation);
  write_tools(json, conversation, body);
  write_thinking(json, conversation);
  if (conversation.continue_final_message)
    json.field("continue_final_message", true).field("add_generation_prompt", false);

  if (const auto& answer = request.options.sampling.constraint)
    write_response_format(json, *answer);
  if (!request.options.text.stop_strings.empty()) {
    json.key("stop").begin_array();
    for (const std::string& stop : request.options.text.stop_strings) json.value(stop);
    json.end_array();
  }
  for (const char* key : {"logit_bias", "ignore_eos", "stop_token_ids"})
    json.key(key).raw(body[key].text());
  json.end_object();
  return text;
}

std::optional<std::string> write_amended_chat(const Input& input, const JsonFields& body) {
  const chat::Conversation& conversation = *input.conversation;
  std::string text;
  JsonWriter json(text);
  json.begin_object();
  std::vector<std::string_view> replaced;
  if (conversation.is_mended) {
    write_chat_messages(json, conversation);
    replaced.emplace_back("messages");
  }
  if (input.tools || conversation.keeps_tools_from_engine) {
    write_tools(json, conversation, body);
    replaced.insert(replaced.end(), {"tools", "tool_choice"});
  }
  if (conversation.has_new_thinking || !is_common_effort(conversation.reasoning_effort)) {
    write_thinking(json, conversation);
    replaced.insert(replaced.end(), {"reasoning_effort", "chat_template_kwargs"});
    std::ranges::copy(kOtherThinkingFields, std::back_inserter(replaced));
  }
  if (replaced.empty()) return std::nullopt;
  for (const auto& [key, value] : body.json().members()) {
    if (std::ranges::count(replaced, key) == 0) json.key(key).raw(value.text());
  }
  json.end_object();
  return text;
}

}  // namespace baton::api
