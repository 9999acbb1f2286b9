#include "baton/base/json_writer.h"

#include "replies.h"
#include "vllm/vllm.h"

namespace baton::engines {
namespace {

std::string object_text(Json value) {
  return value.is_object() ? value.text() : "";
}

// BatonConnector's host and port. It is kept for later requests, so its size is bounded.
std::string read_contact(Json value) {
  constexpr std::size_t kMaxBytes = 512;
  std::string text = value.is_array() ? value.text() : "";
  return text.size() <= kMaxBytes ? text : "";
}

// The ticket is the connector's own affair, so all that it holds is passed on. NixlPushConnector
// needs the transfer's id on both legs, and leaves it out of its ticket.
std::string write_ticket(Json params, const AttemptFacts& attempt) {
  std::string text;
  if (!params.is_object()) return text;
  JsonWriter json(text);
  json.begin_object();
  for (const auto& [key, value] : params.members()) {
    if (key != "transfer_id" || value.is_set()) json.key(key).raw(value.text());
  }
  if (!params["transfer_id"].is_set()) json.field("transfer_id", transfer_id_of(attempt));
  json.end_object();
  return text;
}

class PrefillReader final : public JsonLegReader {
 public:
  explicit PrefillReader(const AttemptFacts& attempt) : attempt_(attempt) {}

  Frame read_event(Json reply) override {
    const std::vector<Json> choices = reply["choices"].items();
    if (choices.empty() || !read_finish_reason(choices[0]))
      throw_upstream("the reply ended without a finish reason");
    const Json params = reply["kv_transfer_params"];
    const auto cached_tokens = read_cached_tokens(reply["usage"]);
    return {.cached_tokens = cached_tokens,
            .last = true,
            .ticket = Ticket{.json = write_ticket(params, attempt_),
                             .cached_tokens = cached_tokens,
                             .release = object_text(params["baton_release"]),
                             .contact = read_contact(params["baton_contact"]),
                             .is_unannounced = params["baton_unannounced"].is_set()}};
  }

 private:
  const AttemptFacts& attempt_;
};

}  // namespace

std::unique_ptr<LegReader> Vllm::make_generation_reader(const Leg& leg) const {
  if (leg.role == Role::prefill) return std::make_unique<PrefillReader>(leg.attempt);
  return make_output_reader(leg);
}

std::optional<std::string> Vllm::judge_decode_trial(Json reply) const {
  if (reply["kv_transfer_params"]["do_remote_decode"].boolean() != true) return std::nullopt;
  return "it pins each reply's cache for a next turn that baton never fetches, so it will fill up; "
         "start it without bidirectional_kv_xfer";
}

}  // namespace baton::engines
