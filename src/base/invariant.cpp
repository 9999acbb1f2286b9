#include "baton/base/invariant.h"

#include <atomic>
#include <cstdlib>

#include "baton/base/log.h"

namespace baton {
namespace {

std::atomic<bool> survives_invariants = false;
std::atomic<std::uint64_t> broken_count = 0;

}  // namespace

void report_broken_invariant(std::string_view rule) {
  ++broken_count;
  log::error("a bug in baton has broken this rule: {}", rule);
  if (!survives_invariants) std::abort();
}

void survive_broken_invariants() {
  survives_invariants = true;
}

std::uint64_t broken_invariants() {
  return broken_count;
}

}  // namespace baton
