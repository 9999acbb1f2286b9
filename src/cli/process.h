#pragma once

#include <functional>

// What the `main`s have in common.
namespace baton::cli {

// For a wrong command line, config or model. Starting again would not help.
inline constexpr int kExitBadInput = 2;

// Runs a program, and turns an exception into a message and an exit status.
int run_main(const std::function<int()>& program);

// Blocks until SIGINT or SIGTERM. Until now they ended the process at once, so `announce`, which
// tells the world that we are up, runs only when they are caught.
void wait_for_stop_signal(const std::function<void()>& announce);

}  // namespace baton::cli
