// Anthropic's Messages.

#include "writers.h"

namespace baton::api {
namespace {

using chat::PartKind;
using chat::Reply;
using chat::ReplyPart;
using generation::Usage;

// Clients add the two counts of the input.
void write_message_usage(JsonWriter& json, const Usage& usage) {
  json.key("usage")
      .begin_object()
      .field("input_tokens",
             usage.prompt_tokens - std::min(usage.cached_tokens, usage.prompt_tokens))
      .field("cache_read_input_tokens", usage.cached_tokens)
      .field("cache_creation_input_tokens", 0)
      .field("output_tokens", usage.completion_tokens)
      .end_object();
}

void write_stop(JsonWriter& json, const Reply& reply) {
  const bool met_stop_string = reply.finish == chat::Finish::stop && !reply.stop_string.empty();
  constexpr std::array<std::string_view, 3> kReasons{"end_turn", "max_tokens", "tool_use"};
  json.field("stop_reason",
             met_stop_string ? "stop_sequence" : kReasons.at(std::to_underlying(*reply.finish)))
      .field("stop_sequence", met_stop_string ? std::optional(reply.stop_string) : std::nullopt);
}

void write_block(JsonWriter& json, const ReplyPart& part, std::string_view text) {
  json.begin_object();
  if (part.kind == PartKind::reasoning) {
    json.field("type", "thinking").field("thinking", text).field("signature", "");
  } else if (part.kind == PartKind::content) {
    json.field("type", "text").field("text", text);
  } else {
    json.field("type", "tool_use").field("id", part.call_id).field("name", part.name);
    write_arguments_object(json.key("input"), text);
  }
  json.end_object();
}

class MessagesWriter final : public ReplyWriter {
 public:
  MessagesWriter(const ReplyTerms& terms, std::string id) : terms_(terms), id_(std::move(id)) {}

  std::string write_whole(std::span<const Reply> choices, const Usage& usage) override {
    std::string body;
    JsonWriter json(body);
    write_heading(json).key("content").begin_array();
    for (const ReplyPart& part : choices[0].parts) {
      // With an object for its input, a call that was cut short would look complete.
      if (is_shown(part) && !part.cut_short) write_block(json, part, part.text);
    }
    write_stop(json.end_array(), choices[0]);
    write_message_usage(json, usage);
    json.end_object();
    return body;
  }

  void write_progress(std::size_t, const Reply& reply, std::string& events) override {
    if (!std::exchange(has_begun_, true)) write_start(events);
    const auto open = [&](const ReplyPart& part) {
      write_block_event(events, "content_block_start", part, [&](JsonWriter& json) {
        write_block(json.key("content_block"), part, "");
      });
    };
    const auto add = [&](const ReplyPart& part, std::string_view text) {
      constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kDeltas{
          {{"thinking_delta", "thinking"},
           {"text_delta", "text"},
           {"input_json_delta", "partial_json"}}};
      const auto [type, key] = kDeltas.at(std::to_underlying(part.kind));
      write_block_event(events, "content_block_delta", part, [&](JsonWriter& json) {
        json.key("delta").begin_object().field("type", type).field(key, text).end_object();
      });
    };
    const auto close = [&](const ReplyPart& part) {
      write_block_event(events, "content_block_stop", part, [](JsonWriter&) {});
      if (is_shown(part)) ++block_;
    };
    cursor_.read_on(reply, open, add, close);
  }

  void write_end(std::span<const Reply> choices, const Usage& usage, std::string& events) override {
    write_typed_event(events, "message_delta", [&](JsonWriter& json) {
      write_stop(json.key("delta").begin_object(), choices[0]);
      write_message_usage(json.end_object(), usage);
    });
    write_typed_event(events, "message_stop", [](JsonWriter&) {});
  }

  void write_failure(const Error& error, std::string& events) override {
    events += fmt::format("event: error\ndata: {}\n\n", write_error(Protocol::messages, error));
  }

 private:
  bool is_shown(const ReplyPart& part) const {
    return part.kind != PartKind::reasoning || terms_.shows_reasoning;
  }

  JsonWriter& write_heading(JsonWriter& json) const {
    json.begin_object().field("id", id_).field("type", "message");
    return json.field("role", "assistant").field("model", terms_.model);
  }

  // Not every engine has told its cache hit by now, so the whole prompt counts as input.
  void write_start(std::string& events) const {
    write_typed_event(events, "message_start", [&](JsonWriter& json) {
      write_heading(json.key("message")).key("content").raw("[]");
      json.key("stop_reason").null().key("stop_sequence").null();
      write_message_usage(json, {.prompt_tokens = terms_.prompt_tokens});
      json.end_object();
    });
  }

  template <class WriteFields>
  void write_block_event(std::string& events, std::string_view type, const ReplyPart& part,
                         WriteFields write_fields) const {
    if (!is_shown(part)) return;
    write_typed_event(events, type,
                      [&](JsonWriter& json) { write_fields(json.field("index", block_)); });
  }

  const ReplyTerms& terms_;
  std::string id_;
  bool has_begun_ = false;
  chat::ReplyCursor cursor_;
  std::size_t block_ = 0;
};

}  // namespace

std::unique_ptr<ReplyWriter> make_messages_writer(const ReplyTerms& terms, std::string id) {
  return std::make_unique<MessagesWriter>(terms, std::move(id));
}

}  // namespace baton::api
