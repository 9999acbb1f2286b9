#pragma once

#include <optional>

#include "wire/link.h"

namespace baton::kv {

// Hands file descriptors to the peer of an attempt, if it is on the same host, through an abstract
// Unix socket. Both derive the socket's name and a token from the link's key. Other users of the
// host can see the name, but too late to set up a false mailbox, and never the token.
class Mailbox {
 public:
  Mailbox(const Link& link, AttemptId id);

  // False if there is no such mailbox here, as when the peer is on another host.
  static bool post(const Link& link, AttemptId id, int file);
  // The next file that the peer has posted.
  std::optional<Descriptor> collect() const;

 private:
  Descriptor socket_;
  std::string token_;
};

}  // namespace baton::kv
