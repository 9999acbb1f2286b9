#pragma once

#include <span>
#include <string>

#include "baton/base/error.h"
#include "baton/net/tls.h"

struct ssl_st;

namespace baton::net {

// TLS over one non-blocking socket. The handshake happens within the first reads or writes.
class TlsSession {
 public:
  enum class Wait { none, readable, writable };

  struct Step {
    std::size_t bytes = 0;
    Wait wait = Wait::none;  // before the same call is made again
    bool ended = false;      // by the peer
    std::string failure;
  };

  // `server_name` is what a client expects in the certificate, and empty on the server's side.
  TlsSession(const TlsContext& context, int descriptor, const std::string& server_name);

  Step shake_hands();
  Step read(std::span<char> space);
  Step write(std::span<const char> bytes);
  void say_goodbye();

 private:
  Step step_after(int result, std::size_t bytes);

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  bool is_broken_ = false;
};

}  // namespace baton::net
