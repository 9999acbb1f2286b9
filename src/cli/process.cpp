#include "process.h"

#include <array>
#include <csignal>
#include <system_error>

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "baton/base/error.h"
#include "baton/base/log.h"

namespace baton::cli {
namespace {

// A handler writes its signal's number here.
std::array<int, 2> signal_pipe{-1, -1};

void keep_signal(int number) {
  const int error = errno;
  std::ignore = write(signal_pipe[1], &number, sizeof number);
  errno = error;
}

void handle(std::initializer_list<int> signals, void (*handler)(int)) {
  if (signal_pipe[0] < 0 && pipe2(signal_pipe.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int number : signals) sigaction(number, &action, nullptr);
}

// The soft limit starts at 1,024, and every stream takes two or three descriptors.
void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

int run_main(const std::function<int()>& program) {
  raise_descriptor_limit();
  try {
    return program();
  } catch (const Failure& failure) {
    log::error("{}", failure.what());
    return failure.error().kind == ErrorKind::invalid ? kExitBadInput : 1;
  } catch (const std::exception& error) {
    log::error("{}", error.what());
    return 1;
  }
}

void exit_on_stop_signals() {
  handle({SIGINT, SIGTERM}, [](int) { _exit(0); });
  handle({SIGHUP}, keep_signal);
}

void catch_signals() {
  handle({SIGINT, SIGTERM, SIGHUP}, keep_signal);
}

std::optional<int> next_signal(Duration timeout) {
  pollfd readable{.fd = signal_pipe[0], .events = POLLIN};
  // A handler that interrupts this has written by then.
  poll(&readable, 1,
       static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count()));
  int number = 0;
  return read(signal_pipe[0], &number, sizeof number) > 0 ? std::optional(number) : std::nullopt;
}

void wait_for_stop_signal(const std::function<void()>& announce) {
  catch_signals();
  announce();
  while (!next_signal(std::chrono::hours(1))) {
  }
}

}  // namespace baton::cli
