#include "child_process.h"

#include <array>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "baton/base/error.h"

namespace baton::cli {

ChildProcess::ChildProcess(const std::vector<std::string>& arguments) {
  const auto cannot_start = [&] {
    throw Failure({ErrorKind::internal,
                   fmt::format("cannot start {}: {}", arguments[0], std::strerror(errno))});
  };
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  std::array<int, 2> pipe_ends{};
  if (access(argv[0], X_OK) != 0 || pipe2(pipe_ends.data(), O_CLOEXEC) != 0) cannot_start();
  output_.reset(fdopen(pipe_ends[0], "r"));
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ == 0) {
    // In a session of its own it misses the terminal's Ctrl-C, so we can stop things in order.
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent && dup2(pipe_ends[1], STDOUT_FILENO) >= 0) execv(argv[0], argv.data());
    _exit(127);
  }
  close(pipe_ends[1]);
  if (id_ < 0) cannot_start();
}

ChildProcess::~ChildProcess() {
  kill(id_, SIGTERM);
  waitpid(id_, nullptr, 0);
}

std::optional<std::string> ChildProcess::read_line() {
  std::array<char, 4096> line{};
  if (std::fgets(line.data(), line.size(), output_.get()) == nullptr) return std::nullopt;
  return std::string(line.data(), std::strcspn(line.data(), "\n"));
}

}  // namespace baton::cli
