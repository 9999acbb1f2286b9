#pragma once

#include <functional>

#include <sys/types.h>

#include "baton/base/clock.h"

// What the `main`s have in common.
namespace baton::cli {

// For a wrong command line, config or model. Starting again would not help.
inline constexpr int kExitBadInput = 2;

// Runs a program, and turns an exception into a message and an exit status.
int run_main(const std::function<int()>& program);

// For a start that has nothing to undo yet: SIGINT and SIGTERM end the process with status 0, and
// SIGHUP is kept for later.
void exit_on_stop_signals();
// From now on they are all kept for `next_signal`. Call it before telling the world that we are up.
void catch_signals();

struct Signal {
  int number = 0;   // 0 if the timeout came first
  pid_t asker = 0;  // the sender, if it is in `ask_to_reload`

  void answer(bool has_succeeded) const;
};

Signal next_signal(Duration timeout);

// To the other process it is a SIGHUP. Returns the answer.
bool ask_to_reload(pid_t process);

// Blocks until SIGINT, SIGTERM or SIGHUP comes, and calls `announce` once those are caught. A
// SIGHUP that was ignored stays so.
void wait_for_stop_signal(const std::function<void()>& announce);

}  // namespace baton::cli
