#include "replies.h"
#include "vllm/vllm.h"

namespace baton::engines {
namespace {

std::string object_text(Json value) {
  return value.is_object() ? value.text() : "";
}

class PrefillReader final : public JsonLegReader {
 public:
  Frame read_event(Json reply) override {
    const std::vector<Json> choices = reply["choices"].items();
    if (choices.empty() || !read_finish_reason(choices[0]))
      throw_upstream("the reply ended without a finish reason");
    // The ticket is the connector's own affair, so it is passed on as it is.
    const Json params = reply["kv_transfer_params"];
    const auto cached_tokens = read_cached_tokens(reply["usage"]);
    return {.cached_tokens = cached_tokens,
            .last = true,
            .ticket = Ticket{.json = object_text(params),
                             .cached_tokens = cached_tokens,
                             .release = object_text(params["baton_release"])}};
  }
};

}  // namespace

std::unique_ptr<LegReader> Vllm::make_reader(const Leg& leg) const {
  if (leg.role == Role::prefill) return std::make_unique<PrefillReader>();
  return make_output_reader(leg);
}

}  // namespace baton::engines
