#pragma once

#include "baton/sizing/recorder.h"

#include "choices.h"

namespace baton::request {

// Tells the model's sizer and the recorder, where they exist, of each choice of a request that has
// ended. `choices` is null if it was refused.
void note_traffic(const PreparedRequest& request, const telemetry::RequestRecord& record,
                  const Choices* choices, sizing::Recorder* recorder);

}  // namespace baton::request
