// In passthrough the client gets the engine's own reply, under our id and model name, with
// prefill's cache hit, and with nothing of the hand-off.

#include <algorithm>

#include "baton/base/json_writer.h"

#include "replies.h"

namespace baton::engines {
namespace {

void write_usage(JsonWriter& json, Json usage, std::size_t cached_tokens) {
  json.begin_object();
  for (const auto& [key, value] : usage.members()) {
    if (key != "prompt_tokens_details") json.key(key).raw(value.text());
  }
  json.key("prompt_tokens_details").begin_object().field("cached_tokens", cached_tokens);
  json.end_object().end_object();
}

// OpenAI's place for them, and then SGLang's.
std::size_t read_reasoning_tokens(Json usage) {
  return usage["completion_tokens_details"]["reasoning_tokens"].unsigned_integer().value_or(
      usage["reasoning_tokens"].unsigned_integer().value_or(0));
}

class RelayReader final : public JsonLegReader {
 public:
  explicit RelayReader(const Leg& leg) : leg_(leg), job_(leg.job) {}

  Frame read_event(Json event) override {
    if (!event["choices"].is_array()) throw_upstream("a reply has no choices");
    const std::vector<Json> choices = event["choices"].items();
    Frame frame;
    for (const Json& choice : choices) {
      const auto reason = read_finish_reason(choice);
      if (reason && ++finished_choices_ >= job_.choices) frame.finish = reason;
    }

    const Json usage = event["usage"];
    if (usage.is_set()) {
      frame.cached_tokens = cached_tokens_of(usage);
      frame.usage = {
          usage["prompt_tokens"].unsigned_integer().value_or(0), frame.cached_tokens.value_or(0),
          usage["completion_tokens"].unsigned_integer().value_or(0), read_reasoning_tokens(usage)};
    }

    const auto relay = [&](std::span<const Json> some_choices, bool with_usage) {
      frame.output.relayed.push_back(rewrite(
          event, some_choices,
          with_usage && frame.usage ? std::optional(frame.usage->cached_tokens) : std::nullopt));
    };
    if (!job_.stream) {
      relay(choices, true);
      return frame;
    }
    // A stream tells its usage at the end, in an event with no choices, and before only if asked.
    if (!choices.empty() || !usage.is_set()) relay(choices, job_.has_running_usage);
    const bool is_whole_reply = leg_.role == Role::prefill;
    if (usage.is_set() && job_.include_usage && (choices.empty() || is_whole_reply))
      relay({}, true);
    return frame;
  }

 private:
  bool is_finished() const override { return finished_choices_ >= job_.choices; }

  // A decode worker may call all that it received "cached".
  std::optional<std::size_t> cached_tokens_of(Json usage) const {
    if (leg_.ticket) return leg_.ticket->cached_tokens;
    const bool runs_ahead = leg_.role == Role::decode && !leg_.attempt.prefill_contact.empty();
    return runs_ahead ? leg_.attempt.prefill_cached_tokens : read_cached_tokens(usage);
  }

  // It has `usage` if `cached_tokens` is given.
  std::string rewrite(Json event, std::span<const Json> choices,
                      std::optional<std::size_t> cached_tokens) const {
    constexpr auto kOurs = std::to_array<std::string_view>(
        {"id", "object", "model", "choices", "usage", "kv_transfer_params", "ec_transfer_params"});
    const bool wants_ids = std::ranges::count(job_.special_fields, "return_token_ids") > 0;
    const std::string_view chat_object = job_.stream ? "chat.completion.chunk" : "chat.completion";

    std::string text;
    JsonWriter json(text);
    json.begin_object()
        .field("id", job_.reply_id)
        .field("object", job_.is_chat ? chat_object : "text_completion")
        .field("model", job_.reply_model);
    for (const auto& [key, value] : event.members()) {
      if (std::ranges::count(kOurs, key) == 0 && (wants_ids || key != "prompt_token_ids"))
        json.key(key).raw(value.text());
    }
    json.key("choices").begin_array();
    for (const Json& choice : choices) write_choice(json, choice);
    json.end_array();
    if (cached_tokens) write_usage(json.key("usage"), event["usage"], *cached_tokens);
    json.end_object();
    return text;
  }

  // A reply that ends on prefill was not streamed, though the client may have asked for a stream.
  void write_choice(JsonWriter& json, Json choice) const {
    json.begin_object();
    for (const auto& [key, value] : choice.members()) {
      if (key == "disaggregated_params") continue;
      json.key(key == "message" && job_.stream ? "delta" : key).raw(value.text());
    }
    json.end_object();
  }

  const Leg& leg_;
  const Job& job_;
  std::size_t finished_choices_ = 0;
};

}  // namespace

std::unique_ptr<JsonLegReader> make_relay_reader(const Leg& leg) {
  return std::make_unique<RelayReader>(leg);
}

}  // namespace baton::engines
