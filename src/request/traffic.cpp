#include "traffic.h"

namespace baton::request {

void note_traffic(const PreparedRequest& request, const telemetry::RequestRecord& record,
                  const Choices* choices, sizing::Recorder* recorder) {
  const models::ServedModel& model = request.model;
  if (!model.sizer && recorder == nullptr) return;
  // What a fleet of any size would have refused says nothing about the size that is needed.
  const bool has_given_up = !record.first_output && record.meets_first_token_target() == false;
  const bool has_failed = record.is_our_failure() || has_given_up;
  if (!has_failed && !record.was_served()) return;

  const TimePoint now = Clock::now();
  for (std::size_t index = 0; index < request.choices(); ++index) {
    replay::Served served{.arrival = record.received,
                          .end = now,
                          .prompt = request.prompts[index / request.samples]->routing.prompt,
                          .failed = has_failed,
                          .first_token = record.time_to_first_token(),
                          .token_gap = record.gaps.mean()};
    if (choices != nullptr) {
      served.output_tokens = choices->usage_of(index).completion_tokens;
      if (record.reported_hit) served.cached_tokens = choices->usage_of(index).cached_tokens;
    }
    if (recorder != nullptr) recorder->note(model.settings.name, served);
    if (model.sizer) model.sizer->note(std::move(served));
  }
}

}  // namespace baton::request
