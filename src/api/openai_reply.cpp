#include "baton/api/openai_reply.h"

#include "baton/base/json_writer.h"

namespace baton::api {
namespace {

using generation::FinishReason;
using generation::Usage;

// Opens the reply's object, and leaves it open after the key "choices".
void write_heading(JsonWriter& json, const ReplyHeading& heading, std::string_view chat_object) {
  const bool chat = heading.endpoint == Endpoint::chat;
  json.begin_object()
      .field("id", heading.reply_id())
      .field("object", chat ? chat_object : "text_completion")
      .field("created", heading.created)
      .field("model", heading.model)
      .key("choices");
}

void write_usage(JsonWriter& json, const Usage& usage) {
  json.begin_object()
      .field("prompt_tokens", usage.prompt_tokens)
      .field("completion_tokens", usage.completion_tokens)
      .field("total_tokens", usage.prompt_tokens + usage.completion_tokens);
  json.key("prompt_tokens_details")
      .begin_object()
      .field("cached_tokens", usage.cached_tokens)
      .end_object();
  json.end_object();
}

std::optional<std::string_view> null_if_empty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

}  // namespace

std::string ReplyHeading::reply_id() const {
  return fmt::format("{}-{}", endpoint == Endpoint::chat ? "chatcmpl" : "cmpl", request_id);
}

std::string write_reply(const ReplyHeading& heading, ReplyPiece piece, FinishReason finish,
                        const Usage& usage) {
  std::string body;
  JsonWriter json(body);
  write_heading(json, heading, "chat.completion");
  json.begin_array().begin_object().field("index", 0);
  if (heading.endpoint == Endpoint::chat) {
    json.key("message")
        .begin_object()
        .field("role", "assistant")
        .field("content", piece.text)
        .end_object();
  } else {
    json.field("text", piece.text);
  }
  json.key("logprobs").raw(null_if_empty(piece.logprobs_json).value_or("null"));
  json.field("finish_reason", to_string(finish)).end_object().end_array();
  write_usage(json.key("usage"), usage);
  json.end_object();
  return body;
}

EventWriter::EventWriter(const ReplyHeading& heading, bool include_usage)
    : endpoint_(heading.endpoint), include_usage_(include_usage), event_start_("data: ") {
  JsonWriter json(event_start_);
  write_heading(json, heading, "chat.completion.chunk");
}

void EventWriter::write_piece(std::string& out, ReplyPiece piece) {
  const bool chat = endpoint_ == Endpoint::chat;
  if (chat && !std::exchange(begun_, true)) {
    begin_choice(out);
    out += R"("delta":{"role":"assistant","content":""})";
    end_choice(out, "null");
  }
  if (piece.text.empty() && piece.logprobs_json.empty()) return;
  begin_choice(out);
  out += chat ? R"("delta":{"content":)" : R"("text":)";
  append_json_string(out, piece.text);
  if (chat) out += '}';
  end_choice(out, "null", piece.logprobs_json);
}

void EventWriter::write_end(std::string& out, FinishReason finish, const Usage& usage) {
  write_piece(out, {});
  begin_choice(out);
  out += endpoint_ == Endpoint::chat ? R"("delta":{})" : R"("text":"")";
  end_choice(out, fmt::format("\"{}\"", to_string(finish)));
  if (include_usage_) {
    out += event_start_;
    JsonWriter json(out);
    write_usage(json.raw("[]").key("usage"), usage);
    out += "}\n\n";
  }
  out += "data: [DONE]\n\n";
}

// These two run for every token, so they only paste text together.
void EventWriter::begin_choice(std::string& out) const {
  out += event_start_;
  out += R"([{"index":0,)";
}

void EventWriter::end_choice(std::string& out, std::string_view finish_json,
                             std::string_view logprobs_json) const {
  out += R"(,"logprobs":)";
  out += logprobs_json.empty() ? "null" : logprobs_json;
  out += R"(,"finish_reason":)";
  out += finish_json;
  out += include_usage_ ? "}],\"usage\":null}\n\n" : "}]}\n\n";
}

std::string write_error(const Error& error) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().key("error").begin_object();
  json.field("message", error.message)
      .field("type", http_status(error.kind) < 500 ? "invalid_request_error" : "server_error")
      .field("param", null_if_empty(error.param))
      .field("code", null_if_empty(error.code));
  json.end_object().end_object();
  return body;
}

std::string write_error_event(const Error& error) {
  return fmt::format("data: {}\n\n", write_error(error));
}

std::string write_model_list(std::span<const ModelCard> cards, std::int64_t created) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().field("object", "list").key("data").begin_array();
  for (const ModelCard& card : cards) {
    json.begin_object()
        .field("id", card.name)
        .field("object", "model")
        .field_if_set("parent", card.parent);
    json.field("created", created).field("owned_by", "baton").end_object();
  }
  json.end_array().end_object();
  return body;
}

}  // namespace baton::api
