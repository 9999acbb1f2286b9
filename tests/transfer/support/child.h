#pragma once

#include <functional>
#include <optional>

#include <sys/types.h>

#include "descriptor.h"

namespace baton::kv::test {

// Carries short texts between a process and its child.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  void send(std::string_view text) const;
  // Throws a TransferError if the other process has gone.
  std::string receive() const;

 private:
  Descriptor socket_;
};

// A forked process, which ends with this handle and with its parent. Neither CUDA nor a thread
// survives a fork, so it must be made before them.
class Child {
 public:
  // The child exits with what `body` returns. If that throws, it prints why and exits with 1.
  explicit Child(const std::function<int(const Channel&)>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  const Channel& channel() const { return *channel_; }
  // Returns its exit status, or 128 and its signal.
  int wait();
  void kill();

 private:
  pid_t id_ = 0;
  std::optional<Channel> channel_;
};

}  // namespace baton::kv::test
