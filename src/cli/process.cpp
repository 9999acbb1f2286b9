#include "process.h"

#include <array>
#include <csignal>
#include <system_error>

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "baton/base/error.h"
#include "baton/base/invariant.h"
#include "baton/base/log.h"

namespace baton::cli {
namespace {

// It is ignored by default, so it cannot harm a sender that expects no answer.
constexpr int kAnswer = SIGURG;

// A handler writes its Signal here.
std::array<int, 2> signal_pipe{-1, -1};

void keep_signal(int number, siginfo_t* info, void* /*context*/) {
  const int error = errno;
  const Signal signal = number == SIGRTMIN ? Signal{SIGHUP, info->si_pid} : Signal{number};
  std::ignore = write(signal_pipe[1], &signal, sizeof signal);
  errno = error;
}

void handle(std::initializer_list<int> signals, void (*handler)(int, siginfo_t*, void*)) {
  if (signal_pipe[0] < 0 && pipe2(signal_pipe.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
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
  if (std::getenv("BATON_FATAL_INVARIANTS") == nullptr) survive_broken_invariants();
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
  handle({SIGINT, SIGTERM}, [](int, siginfo_t*, void*) { _exit(0); });
  handle({SIGHUP, SIGRTMIN}, keep_signal);
}

void catch_signals() {
  handle({SIGINT, SIGTERM, SIGHUP, SIGRTMIN}, keep_signal);
}

void Signal::answer(bool has_succeeded) const {
  if (asker != 0) sigqueue(asker, kAnswer, {.sival_int = has_succeeded ? 1 : 0});
}

Signal next_signal(Duration timeout) {
  pollfd readable{.fd = signal_pipe[0], .events = POLLIN};
  // A handler that interrupts this has written by then.
  poll(&readable, 1,
       static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count()));
  Signal signal;
  std::ignore = read(signal_pipe[0], &signal, sizeof signal);
  return signal;
}

// A real-time signal is used since two of those are never merged into one.
bool ask_to_reload(pid_t process) {
  // A process may signal only those of its own user.
  if (struct stat owner{}; stat(fmt::format("/proc/{}", process).c_str(), &owner) == 0)
    std::ignore = setreuid(owner.st_uid, geteuid());
  sigset_t answers;
  sigemptyset(&answers);
  sigaddset(&answers, kAnswer);
  sigprocmask(SIG_BLOCK, &answers, nullptr);
  const timespec interval{.tv_sec = 1};
  for (int status = sigqueue(process, SIGRTMIN, {}); status == 0; status = kill(process, 0)) {
    siginfo_t answer{};
    if (sigtimedwait(&answers, &answer, &interval) == kAnswer)
      return answer.si_value.sival_int == 1;
  }
  throw std::system_error(errno, std::generic_category(), fmt::format("process {}", process));
}

void wait_for_stop_signal(const std::function<void()>& announce) {
  // As `nohup` has it, so that the process outlasts its terminal.
  const bool ignores_hangup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  handle({SIGINT, SIGTERM}, keep_signal);
  if (!ignores_hangup) handle({SIGHUP}, keep_signal);
  announce();
  while (next_signal(std::chrono::hours(1)).number == 0) {
  }
}

}  // namespace baton::cli
