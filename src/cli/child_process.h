#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

namespace baton::cli {

// A process that ends with this object, and also when we are killed outright. Start it from the
// main thread: the kernel ties it to the thread that did.
class ChildProcess {
 public:
  // The first argument is the program's path. Throws a Failure.
  explicit ChildProcess(const std::vector<std::string>& arguments);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // The next line of its standard output, or nothing once it has ended.
  std::optional<std::string> read_line();

 private:
  pid_t id_ = 0;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> output_{nullptr, std::fclose};
};

}  // namespace baton::cli
