#pragma once

#include <optional>

#include "syntax.h"

namespace baton::jinja {

// Jinja has no `break` by default, so templates search with a loop whose work is all under
// `if not ns.found`. Once a pass has been completed, and `flag` is `idle_when`, no later pass can
// print, fail or change anything.
struct EarlyExit {
  const Expression* flag = nullptr;
  bool idle_when = false;
};

std::optional<EarlyExit> find_early_exit(const For& loop);

}  // namespace baton::jinja
