#pragma once

#include "baton/dispatch/attempt.h"

namespace baton::dispatch {

// Whether a choice that has had these failures in a row may have another attempt.
bool may_try_again(std::span<const AttemptFailure> failures, std::size_t attempts);
// Those of `allowed` among which every way through is one that has not failed yet. Nothing if no
// such way is up.
std::optional<routing::WorkerSet> other_workers(std::span<const AttemptFailure> failures,
                                                std::size_t attempts,
                                                std::span<const routing::WorkerSpec> workers,
                                                const routing::WorkerSet& allowed);

}  // namespace baton::dispatch
