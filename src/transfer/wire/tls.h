#pragma once

#include <memory>
#include <string>

#include <openssl/types.h>

#include "baton/transfer/error.h"

namespace baton::kv {

// The connection itself broke, as opposed to the peer refusing or breaking the protocol.
struct ConnectionLost : TransferError {
  using TransferError::TransferError;
};

// TLS 1.3 on a non-blocking socket, with a key that both sides have in place of certificates. Each
// session also makes keys of its own, so a secret that leaks later does not open recorded traffic.
class Tls {
 public:
  Tls(int socket, bool is_client, std::string key);
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;

  // These return false or 0 if the socket is not ready, and throw a TransferError.
  bool shake_hands();
  std::size_t read(void* bytes, std::size_t count);
  std::size_t write(const void* bytes, std::size_t count);

  // Of a handshake that could not go on.
  bool waits_to_write() const;

 private:
  static unsigned copy_key(SSL* session, unsigned char* out, unsigned capacity);
  bool has_succeeded(int result) const;

  std::string key_;
  std::unique_ptr<SSL, void (*)(SSL*)> session_;
  std::size_t written_under_key_ = 0;
};

}  // namespace baton::kv
