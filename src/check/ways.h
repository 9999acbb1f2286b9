#pragma once

#include "baton/check/check.h"

namespace baton::check {

// Goes by what the workers that are up say of themselves.
std::vector<WayCheck> check_ways(const routing::Settings& settings,
                                 std::span<const WorkerCheck> workers);

}  // namespace baton::check
