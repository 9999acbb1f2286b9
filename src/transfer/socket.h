#pragma once

#include <chrono>
#include <stdexcept>
#include <utility>

#include <netdb.h>

#include "baton/transfer/transfer.h"

namespace baton::kv {

using Clock = std::chrono::steady_clock;

// Ends one transfer and the link that it used.
struct TransferError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws a TransferError with the text of errno.
[[noreturn]] void throw_system_error(const std::string& action);

class Descriptor {
 public:
  // Throws if `number` is the -1 of a failed `action`.
  Descriptor(int number, const char* action);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

// Wakes a thread that is in poll().
class Signal {
 public:
  Signal();

  void raise() const;
  void clear() const;
  int descriptor() const { return event_.get(); }

 private:
  Descriptor event_;
};

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;
Addresses resolve(const Peer& peer);

// Sockets are non-blocking.
Descriptor listen_on(const Peer& address);
Descriptor begin_connect(const addrinfo& address);
std::uint16_t local_port(const Descriptor& socket);

}  // namespace baton::kv
