#pragma once

#include <optional>

#include "descriptor.h"

namespace baton::kv {

// Hands a file descriptor to a peer on the same host, through an abstract Unix socket. Both work
// out the same `name` and `token`, of which other users of the host can see only the first.
class Mailbox {
 public:
  explicit Mailbox(const std::string& name);

  // False if there is no such mailbox here, as when the peer is on another host.
  static bool post(const std::string& name, std::string token, int file);
  // The file that has been posted with `token`.
  std::optional<Descriptor> collect(const std::string& token) const;

 private:
  Descriptor socket_;
};

}  // namespace baton::kv
