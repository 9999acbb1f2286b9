#pragma once

#include <span>
#include <string>

#include "baton/replay/sweep.h"

namespace baton::replay {

// A heading, and a row for each run.
std::string to_table(std::span<const Run> runs);

// A line for each run. Scripts depend on its keys.
std::string to_json_lines(std::span<const Run> runs);

}  // namespace baton::replay
