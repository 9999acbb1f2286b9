#include "wire/tls.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include <openssl/err.h>
#include <openssl/ssl.h>

namespace baton::kv {
namespace {

// AES-GCM is safe for some 380 GB under one key, which a link passes in minutes.
constexpr std::size_t kBytesPerKey = 64 << 20;

[[noreturn]] void throw_tls_error() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw TransferError(std::string("TLS failed: ") +
                      (reason != nullptr ? reason : "no reason given"));
}

SSL* make_session() {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_method()),
                                                             SSL_CTX_free);
  SSL* session = context ? SSL_new(context.get()) : nullptr;
  if (session == nullptr) throw_tls_error();
  return session;
}

}  // namespace

Tls::Tls(int socket, bool is_client, std::string key)
    : key_(std::move(key)), session_(make_session(), SSL_free) {
  SSL* session = session_.get();
  // A ticket would make an idle link look written to.
  if (SSL_set_min_proto_version(session, TLS1_3_VERSION) != 1 ||
      SSL_set_ciphersuites(session, "TLS_AES_128_GCM_SHA256") != 1 ||
      SSL_set_num_tickets(session, 0) != 1 || SSL_set_fd(session, socket) != 1 ||
      SSL_set_app_data(session, this) != 1) {
    throw_tls_error();
  }
  SSL_set_mode(session, SSL_MODE_ENABLE_PARTIAL_WRITE);
  // Otherwise each record of 16 KiB takes two system calls. A link polls its socket only for a peer
  // that gives up, which then closes it too, so nothing that was read ahead goes unnoticed.
  SSL_set_read_ahead(session, 1);
  SSL_set_default_read_buffer_len(session, 256 << 10);
  // Only a Seal ends a transfer well, so a stream that is cut short deceives nobody.
  SSL_set_options(session, SSL_OP_IGNORE_UNEXPECTED_EOF);
  if (is_client) {
    // No authority is trusted, so a server that shows a certificate in place of the key fails.
    SSL_set_verify(session, SSL_VERIFY_PEER, nullptr);
    SSL_set_psk_client_callback(session, [](SSL* of, const char*, char* name, unsigned room,
                                            unsigned char* out, unsigned capacity) {
      std::snprintf(name, room, "baton-kv");
      return copy_key(of, out, capacity);
    });
    SSL_set_connect_state(session);
  } else {
    SSL_set_psk_server_callback(session,
                                [](SSL* of, const char*, unsigned char* out, unsigned capacity) {
                                  return copy_key(of, out, capacity);
                                });
    SSL_set_accept_state(session);
  }
}

unsigned Tls::copy_key(SSL* session, unsigned char* out, unsigned capacity) {
  const std::string& key = static_cast<const Tls*>(SSL_get_app_data(session))->key_;
  return static_cast<unsigned>(key.copy(reinterpret_cast<char*>(out), capacity));
}

bool Tls::shake_hands() {
  ERR_clear_error();
  return has_succeeded(SSL_do_handshake(session_.get()));
}

std::size_t Tls::read(void* bytes, std::size_t count) {
  std::size_t moved = 0;
  ERR_clear_error();
  return has_succeeded(SSL_read_ex(session_.get(), bytes, count, &moved)) ? moved : 0;
}

std::size_t Tls::write(const void* bytes, std::size_t count) {
  std::size_t moved = 0;
  ERR_clear_error();
  if (!has_succeeded(SSL_write_ex(session_.get(), bytes, count, &moved))) return 0;
  written_under_key_ += moved;
  if (written_under_key_ >= kBytesPerKey) {
    written_under_key_ = 0;
    if (SSL_key_update(session_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) != 1) throw_tls_error();
  }
  return moved;
}

bool Tls::waits_to_write() const {
  return SSL_want_write(session_.get());
}

bool Tls::has_succeeded(int result) const {
  if (result > 0) return true;
  const int system_error = errno;
  switch (SSL_get_error(session_.get(), result)) {
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
      return false;
    case SSL_ERROR_ZERO_RETURN:
      throw ConnectionLost("the peer closed the connection");
    case SSL_ERROR_SYSCALL:
      throw ConnectionLost("cannot reach the peer: " +
                           std::generic_category().message(system_error));
    default:
      throw_tls_error();
  }
}

}  // namespace baton::kv
