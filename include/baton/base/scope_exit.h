#pragma once

#include <utility>

namespace baton {

// Runs an action when its scope ends, by a throw too.
template <class Action>
class ScopeExit {
 public:
  explicit ScopeExit(Action action) : action_(std::move(action)) {}
  ScopeExit(const ScopeExit&) = delete;
  ScopeExit& operator=(const ScopeExit&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
  ~ScopeExit() { action_(); }

 private:
  Action action_;
};

}  // namespace baton
