#include "child.h"

#include <array>
#include <csignal>
#include <cstdio>

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "baton/transfer/error.h"

namespace baton::kv::test {

void Channel::send(std::string_view text) const {
  if (::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL) < 0) throw_system_error("send");
}

std::string Channel::receive() const {
  std::array<char, 4096> text{};
  const ssize_t size = recv(socket_.get(), text.data(), text.size(), 0);
  if (size <= 0) throw TransferError("the other process has gone");
  return {text.data(), static_cast<std::size_t>(size)};
}

Child::Child(const std::function<int(const Channel&)>& body) {
  std::array<int, 2> sockets{-1, -1};
  socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data());
  channel_.emplace(Descriptor(sockets[0], "socketpair"));
  const Channel to_parent(Descriptor(sockets[1], "socketpair"));
  std::fflush(nullptr);
  id_ = fork();
  if (id_ < 0) throw_system_error("fork");
  if (id_ > 0) return;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  channel_.reset();
  int status = 1;
  try {
    status = body(to_parent);
  } catch (const std::exception& error) {
    std::printf("  %s\n", error.what());
  }
  std::fflush(nullptr);
  _exit(status);
}

int Child::wait() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void Child::kill() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  wait();
}

}  // namespace baton::kv::test
