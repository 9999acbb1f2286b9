#pragma once

#include <utility>
#include <vector>

#include <sys/socket.h>
#include <unistd.h>

#include "baton/net/address.h"

namespace baton::net {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_;
};

// An address as the kernel takes it.
struct Endpoint {
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  Address to_address() const;
  // A TCP socket of its family that does not block. If it is not open, errno says why.
  Descriptor open_socket() const;

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

// At least one. With AI_NUMERICHOST among the `flags` of getaddrinfo, it does not block.
Result<std::vector<Endpoint>> find_endpoints(const Address& address, int flags);

}  // namespace baton::net
