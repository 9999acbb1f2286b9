#include "attachments.h"
#include "writers.h"

namespace baton::api {
namespace {

struct FieldName {
  std::string_view in_chat;
  std::string_view in_responses;
  std::string_view in_messages;
};

constexpr auto kFieldNames = std::to_array<FieldName>({
    {"messages", "input", "messages"},
    {"max_tokens", "max_output_tokens", "max_tokens"},
    {"stop", "stop", "stop_sequences"},
    {"response_format", "text.format", "output_config.format"},
    {"reasoning_effort", "reasoning.effort", "output_config.effort"},
    {"continue_final_message", "input", "messages"},
});

std::optional<std::string_view> null_if_empty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

void write_openai_error(JsonWriter& json, const Error& error) {
  json.field("message", error.message)
      .field("type", http_status(error.kind) < 500 ? "invalid_request_error" : "server_error")
      .field("param", null_if_empty(error.param))
      .field("code", null_if_empty(error.code));
}

std::string_view anthropic_type(ErrorKind kind) {
  if (kind == ErrorKind::unauthorized) return "authentication_error";
  if (kind == ErrorKind::forbidden) return "permission_error";
  if (kind == ErrorKind::rate_limited) return "rate_limit_error";
  if (kind == ErrorKind::not_found) return "not_found_error";
  if (kind == ErrorKind::too_large) return "request_too_large";
  if (kind == ErrorKind::unavailable) return "overloaded_error";
  if (kind == ErrorKind::timeout) return "timeout_error";
  return http_status(kind) < 500 ? "invalid_request_error" : "api_error";
}

// Anthropic's clients shorten the conversation when they see these words.
void write_anthropic_error(JsonWriter& json, const Error& error) {
  const bool is_too_long = error.code == "context_length_exceeded";
  json.field("type", anthropic_type(error.kind))
      .field("message", is_too_long ? "prompt is too long: " + error.message : error.message);
}

// With the fields named as in that protocol's request.
Error in_terms_of(Protocol protocol, Error error) {
  if (!is_translated(protocol)) return error;
  // The chat's messages and parts are numbered otherwise than the client's.
  const std::string_view field = std::string_view(error.param).substr(0, error.param.find('['));
  const bool is_ours = error.code == kAttachmentCode;
  const auto* name =
      std::ranges::find(kFieldNames, is_ours ? field : error.param, &FieldName::in_chat);
  if (name == kFieldNames.end()) return error;
  const std::string_view own =
      protocol == Protocol::responses ? name->in_responses : name->in_messages;
  if (error.message.starts_with('\'' + error.param))
    error.message.replace(1, error.param.size(), own);
  error.param = own;
  return error;
}

}  // namespace

std::string write_error(Protocol protocol, const Error& error) {
  std::string body;
  JsonWriter json(body);
  json.begin_object();
  if (protocol == Protocol::messages) json.field("type", "error");
  const auto write = protocol == Protocol::messages ? write_anthropic_error : write_openai_error;
  write(json.key("error").begin_object(), in_terms_of(protocol, error));
  json.end_object().end_object();
  return body;
}

}  // namespace baton::api
