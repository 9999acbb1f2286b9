#include "chat_body.h"

#include <algorithm>

#include "blank.h"

namespace baton::api {
namespace {

constexpr auto kSharedFields = std::to_array<std::string_view>(
    {"model", "stream", "temperature", "top_p", "top_k", "min_p", "seed", "frequency_penalty",
     "presence_penalty", "repetition_penalty", "logit_bias", "min_tokens", "ignore_eos",
     "stop_token_ids", "cache_salt", "priority", "lora_path"});

// A writer of one more item or member.
JsonWriter append_to(std::string& list) {
  if (!list.empty()) list += ',';
  return JsonWriter(list);
}

void write_content(JsonWriter& json, std::span<const ContentPart> content) {
  if (std::ranges::none_of(content, &ContentPart::is_image_url)) {
    std::string joined;
    for (const ContentPart& part : content) (joined += joined.empty() ? "" : "\n") += part.text;
    json.value(joined);
    return;
  }
  json.begin_array();
  for (const auto& [text, is_image_url] : content) {
    json.begin_object().field("type", is_image_url ? "image_url" : "text");
    if (is_image_url) {
      json.key("image_url").begin_object().field("url", text).end_object();
    } else {
      json.field("text", text);
    }
    json.end_object();
  }
  json.end_array();
}

}  // namespace

void refuse_if_set(const JsonFields& body, std::string_view key, std::string_view reason) {
  if (!is_blank(body[key])) body.reject(key, fmt::format("is not supported: {}", reason));
}

ChatBody::ChatBody(const JsonFields& body, const chat::Model& model) : habits_(model.habits()) {
  if (body.object("chat_template_kwargs")) template_arguments_ = body["chat_template_kwargs"];
  fields_.begin_object();
  for (const std::string_view key : kSharedFields) {
    if (body[key].is_set()) fields_.key(key).raw(body[key].text());
  }
}

void ChatBody::add_instructions(std::string_view text) {
  if (text.empty()) return;
  const bool is_at_start =
      messages_.empty() || (messages_.size() == 1 && messages_[0].role == "system");
  if (!is_at_start && !habits_.keeps_later_system_messages) return add_user({std::string(text)});
  last_of("system").content.push_back({std::string(text)});
}

void ChatBody::add_user(ContentPart part) {
  const bool joins_result =
      !habits_.takes_user_after_result && !messages_.empty() && messages_.back().role == "tool";
  last_of(joins_result ? "tool" : "user").content.push_back(std::move(part));
}

void ChatBody::add_answer(std::string_view text) {
  last_of("assistant").content.push_back({std::string(text)});
}

void ChatBody::add_reasoning(std::string_view text) {
  if (text.empty()) return;
  std::string& reasoning = last_of("assistant").reasoning;
  (reasoning += reasoning.empty() ? "" : "\n") += text;
}

void ChatBody::add_call(std::string_view id, std::string_view name, std::string_view arguments) {
  JsonWriter json = append_to(last_of("assistant").calls);
  json.begin_object().field("id", id).field("type", "function").key("function");
  json.begin_object().field("name", name).field("arguments", arguments).end_object().end_object();
}

void ChatBody::add_result(std::string_view call_id, std::vector<ContentPart> content) {
  messages_.push_back({.role = "tool", .content = std::move(content), .call_id = call_id});
}

bool ChatBody::ends_with_answer() const {
  return !messages_.empty() && messages_.back().role == "assistant" &&
         messages_.back().calls.empty();
}

void ChatBody::add_tool(const FunctionTool& tool) {
  JsonWriter json = append_to(tools_);
  json.begin_object().field("type", "function").key("function").begin_object();
  json.field("name", tool.name).field("description", tool.description);
  json.key("parameters")
      .raw(tool.parameters.empty() ? R"({"type":"object","properties":{}})" : tool.parameters);
  if (tool.is_strict) json.field("strict", true);
  json.end_object().end_object();
}

void ChatBody::force_tool(std::string_view name) {
  fields_.key("tool_choice").begin_object().field("type", "function");
  fields_.key("function").begin_object().field("name", name).end_object().end_object();
}

void ChatBody::require_json(Json schema) {
  fields_.key("response_format")
      .begin_object()
      .field("type", schema.is_set() ? "json_schema" : "json_object");
  if (schema.is_set()) {
    fields_.key("json_schema")
        .begin_object()
        .field("name", "output")
        .key("schema")
        .raw(schema.text())
        .end_object();
  }
  fields_.end_object();
}

// Agents ask for levels that only their makers' models have.
void ChatBody::set_effort(std::string_view effort) {
  fields_.field("reasoning_effort", effort == "max" || effort == "xhigh" ? "high" : effort);
}

void ChatBody::set_template_argument(std::string_view name, bool value) {
  if (!template_arguments_[name].is_set()) append_to(own_arguments_).field(name, value);
}

Translation ChatBody::finish() && {
  for (const auto& [key, value] : template_arguments_.members()) {
    append_to(own_arguments_).key(key).raw(value.text());
  }
  if (!own_arguments_.empty()) fields_.key("chat_template_kwargs").raw('{' + own_arguments_ + '}');
  if (!tools_.empty()) fields_.key("tools").raw('[' + tools_ + ']');
  fields_.key("messages").begin_array();
  for (const Message& message : messages_) write_message(fields_, message);
  fields_.end_array().end_object();
  return {std::move(text_), std::move(echo_)};
}

ChatBody::Message& ChatBody::last_of(std::string_view role) {
  if (messages_.empty() || messages_.back().role != role) messages_.push_back({role});
  return messages_.back();
}

void ChatBody::write_message(JsonWriter& json, const Message& message) {
  write_content(json.begin_object().field("role", message.role).key("content"), message.content);
  // In passthrough vLLM reads the first of these, and SGLang the second.
  if (!message.reasoning.empty()) {
    json.field("reasoning", message.reasoning).field("reasoning_content", message.reasoning);
  }
  if (!message.calls.empty()) json.key("tool_calls").raw('[' + message.calls + ']');
  if (message.role == "tool") json.field("tool_call_id", message.call_id);
  json.end_object();
}

}  // namespace baton::api
