// A request in a protocol that engines do not speak, as the chat completion that they are sent.

#include "baton/api/request.h"
#include "baton/base/json_writer.h"

#include "attachments.h"

namespace baton::api {
namespace {

// `images` loses those of this message.
void write_chat_content(JsonWriter& json, const chat::Message& message, std::size_t index,
                        std::span<const Input::Image>& images) {
  if (images.empty() || images[0].message != index) {
    json.value(message.text_parts[0]);
    return;
  }
  json.begin_array();
  for (std::size_t part = 0; part < message.text_parts.size(); ++part) {
    if (images.empty() || images[0].message != index || images[0].part != part) {
      json.begin_object()
          .field("type", "text")
          .field("text", message.text_parts[part])
          .end_object();
      continue;
    }
    json.begin_object().field("type", "image_url").key("image_url");
    json.begin_object().field("url", images[0].url).end_object().end_object();
    images = images.subspan(1);
  }
  json.end_array();
}

void write_chat_messages(JsonWriter& json, const Input& input) {
  std::span<const Input::Image> images = input.images;
  json.key("messages").begin_array();
  for (std::size_t index = 0; const chat::Message& message : input.conversation->messages) {
    json.begin_object().field("role", message.role).key("content");
    write_chat_content(json, message, index++, images);
    // vLLM reads the first of these, and SGLang the second.
    json.field_if_set("reasoning", message.reasoning)
        .field_if_set("reasoning_content", message.reasoning);
    if (!message.tool_calls.empty()) {
      json.key("tool_calls").begin_array();
      for (const chat::ToolCall& call : message.tool_calls) {
        json.begin_object()
            .field("id", call.id)
            .field("type", "function")
            .key("function")
            .begin_object();
        json.field("name", call.name)
            .field("arguments", call.arguments_text)
            .end_object()
            .end_object();
      }
      json.end_array();
    }
    json.field_if_set("tool_call_id", message.tool_call_id).end_object();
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

void write_template_arguments(JsonWriter& json, const Request& request) {
  const chat::Conversation& conversation = *request.input->conversation;
  // From an effort alone, the engine draws the same conclusion as we do.
  const bool says_thinking = request.protocol == Protocol::messages;
  if (!says_thinking && conversation.template_arguments.empty()) return;
  json.key("chat_template_kwargs").begin_object();
  for (const char* name : {"enable_thinking", "thinking"}) {
    if (says_thinking && !conversation.argument(name).is_set())
      json.field(name, conversation.enable_thinking);
  }
  for (const auto& [key, value] : conversation.template_arguments) json.key(key).raw(value.text());
  json.end_object();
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
  const Input& input = *request.input;
  for (const Input::Image& image : input.images)
    check_location("url", image.url, image.field, allow_media_urls);

  std::string text;
  JsonWriter json(text);
  write_chat_messages(json.begin_object(), input);
  const chat::Conversation& conversation = *input.conversation;
  json.key("tools").begin_array();
  for (const Json& tool : conversation.tools) json.raw(tool.text());
  write_tool_use(json.end_array(), conversation.tool_use, body["tool_choice"].is_set());
  write_template_arguments(json, request);
  json.field_if_set("reasoning_effort", conversation.reasoning_effort);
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

}  // namespace baton::api
