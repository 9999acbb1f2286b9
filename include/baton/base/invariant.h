#pragma once

#include <cstdint>
#include <string_view>

namespace baton {

void report_broken_invariant(std::string_view rule);

// For what only a bug of ours can make false. That ends the process, so that no test passes over
// it, unless `survive_broken_invariants` was called: then it is logged and counted.
inline bool invariant(bool holds, std::string_view rule) {
  if (!holds) [[unlikely]]
    report_broken_invariant(rule);
  return holds;
}

void survive_broken_invariants();
std::uint64_t broken_invariants();

}  // namespace baton
