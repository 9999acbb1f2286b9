#pragma once

#include "baton/replay/simulation.h"
#include "baton/sizing/advice.h"

#include "window.h"

namespace baton::sizing {

// Ranks like those of the survey, which must have a prefill speed. Their numbers are left unset.
replay::Scenario scenario_like(const routing::Survey& survey, const Window& window,
                               const Targets& targets);

// Of that many workers of the survey's kind.
Counts ranks_of(const Counts& workers, const routing::Survey& survey);

}  // namespace baton::sizing
