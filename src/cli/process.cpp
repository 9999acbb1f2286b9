#include "process.h"

#include <csignal>

#include <semaphore.h>
#include <sys/resource.h>

#include "baton/base/error.h"
#include "baton/base/log.h"

namespace baton::cli {
namespace {

sem_t stop_requested;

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

void wait_for_stop_signal(const std::function<void()>& announce) {
  sem_init(&stop_requested, 0, 0);
  struct sigaction action{};
  action.sa_handler = [](int) { sem_post(&stop_requested); };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  announce();
  while (sem_wait(&stop_requested) != 0) {
  }
}

}  // namespace baton::cli
