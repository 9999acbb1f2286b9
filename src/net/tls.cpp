#include <array>
#include <csignal>
#include <system_error>
#include <vector>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "baton/net/client_pem.h"

#include "authorities.h"
#include "tls_session.h"

namespace baton::net {
namespace {

// The first of this thread's errors is the cause of the rest.
std::string take_error() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the connection was closed";
}

int no_password(char*, int, int, void*) {
  return -1;
}

TlsContext make_context(const SSL_METHOD* method) {
  // OpenSSL writes to a socket without MSG_NOSIGNAL.
  (void)std::signal(SIGPIPE, SIG_IGN);
  TlsContext context(SSL_CTX_new(method), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // HTTP's own framing shows a reply that was cut off.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  // As in curl and kubectl, an intermediate authority can be trusted without its root.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context.get()), X509_V_FLAG_PARTIAL_CHAIN);
  // Else it would ask the terminal for the password of a key.
  SSL_CTX_set_default_passwd_cb(context.get(), no_password);
  return context;
}

void trust_host_authorities(SSL_CTX* context) {
  SSL_CTX_set_default_verify_paths(context);
  if (std::getenv("SSL_CERT_FILE") != nullptr || access(X509_get_default_cert_file(), R_OK) == 0)
    return;
  if (const char* file = host_authorities()) SSL_CTX_load_verify_file(context, file);
}

// TlsSession takes it from here, in place of the host that it calls.
void expect_name(SSL_CTX* context, const std::string& name) {
  if (!name.empty()) X509_VERIFY_PARAM_set1_host(SSL_CTX_get0_param(context), name.c_str(), 0);
}

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

std::unique_ptr<BIO, decltype(&BIO_free)> open_text(const std::string& text) {
  BIO* bio = BIO_new_mem_buf(text.data(), static_cast<int>(text.size()));
  if (bio == nullptr) throw std::bad_alloc();
  return {bio, BIO_free};
}

std::vector<Certificate> read_certificates(const std::string& pem, std::string_view what) {
  const auto text = open_text(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(text.get(), nullptr, no_password, nullptr))
    certificates.emplace_back(next, X509_free);
  if (certificates.empty()) throw_invalid("cannot read {} as PEM: {}", what, take_error());
  ERR_clear_error();  // The end of the text counts as one.
  return certificates;
}

void use_identity(SSL_CTX* context, const ClientPem& pem) {
  const auto chain = read_certificates(pem.certificate_chain, "the client certificate");
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(open_text(pem.key).get(), nullptr, no_password, nullptr),
      EVP_PKEY_free);
  if (!key || SSL_CTX_use_cert_and_key(context, chain[0].get(), key.get(), nullptr, 1) != 1) {
    throw_invalid("the client key must be the certificate's, as PEM with no password: {}",
                  take_error());
  }
  for (std::size_t i = 1; i < chain.size(); ++i) SSL_CTX_add1_chain_cert(context, chain[i].get());
}

}  // namespace

TlsContext make_client_tls_from(const ClientPem& pem) {
  TlsContext context = make_context(TLS_client_method());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  expect_name(context.get(), pem.server_name);
  if (pem.authorities.empty()) {
    trust_host_authorities(context.get());
  } else {
    for (const Certificate& each : read_certificates(pem.authorities, "the certificate authority"))
      X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), each.get());
  }
  if (!pem.certificate_chain.empty() || !pem.key.empty()) use_identity(context.get(), pem);
  return context;
}

TlsContext make_server_tls(const std::filesystem::path& certificate_chain,
                           const std::filesystem::path& key) {
  TlsContext context = make_context(TLS_server_method());
  use_certificate(context, certificate_chain, key);
  return context;
}

void use_certificate(const TlsContext& context, const std::filesystem::path& certificate_chain,
                     const std::filesystem::path& key) {
  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate_chain.c_str()) != 1)
    throw_invalid("cannot read a PEM certificate from {}: {}", certificate_chain.string(),
                  take_error());
  if (SSL_CTX_use_PrivateKey_file(context.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    throw_invalid("{} must hold the certificate's key, as PEM with no password: {}", key.string(),
                  take_error());
  }
}

void require_client_certificates(const TlsContext& server,
                                 const std::filesystem::path& authorities) {
  if (SSL_CTX_load_verify_file(server.get(), authorities.c_str()) != 1)
    throw_invalid("cannot read PEM certificates from {}: {}", authorities.string(), take_error());
  // Their names help a client that has several certificates.
  SSL_CTX_set_client_CA_list(server.get(), SSL_load_client_CA_file(authorities.c_str()));
  SSL_CTX_set_verify(server.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Without one, a client that resumes its session is refused.
  constexpr std::array<unsigned char, 5> kSessionContext{'b', 'a', 't', 'o', 'n'};
  SSL_CTX_set_session_id_context(server.get(), kSessionContext.data(), kSessionContext.size());
}

TlsContext make_client_tls(const std::optional<std::filesystem::path>& authorities,
                           const std::string& name) {
  TlsContext context = make_context(TLS_client_method());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  expect_name(context.get(), name);
  if (!authorities) {
    trust_host_authorities(context.get());
  } else if (SSL_CTX_load_verify_file(context.get(), authorities->c_str()) != 1) {
    throw_invalid("cannot read PEM certificates from {}: {}", authorities->string(), take_error());
  }
  return context;
}

TlsSession::TlsSession(const TlsContext& context, int descriptor, const std::string& server_name)
    : ssl_(SSL_new(context.get()), SSL_free) {
  if (!ssl_ || SSL_set_fd(ssl_.get(), descriptor) != 1) throw std::bad_alloc();
  if (server_name.empty()) {
    SSL_set_accept_state(ssl_.get());
    return;
  }
  SSL_set_connect_state(ssl_.get());
  X509_VERIFY_PARAM* checks = SSL_get0_param(ssl_.get());
  const char* expected = X509_VERIFY_PARAM_get0_host(checks, 0);
  const std::string name = expected != nullptr ? expected : server_name;
  if (X509_VERIFY_PARAM_set1_ip_asc(checks, name.c_str()) == 1) {
    X509_VERIFY_PARAM_set1_host(checks, nullptr, 0);
    return;
  }
  if (SSL_set1_host(ssl_.get(), name.c_str()) != 1) throw std::bad_alloc();
  SSL_set_tlsext_host_name(ssl_.get(), name.c_str());
}

TlsSession::Step TlsSession::shake_hands() {
  ERR_clear_error();
  return step_after(SSL_do_handshake(ssl_.get()), 0);
}

TlsSession::Step TlsSession::read(std::span<char> space) {
  std::size_t bytes = 0;
  ERR_clear_error();
  const int result = SSL_read_ex(ssl_.get(), space.data(), space.size(), &bytes);
  return step_after(result, bytes);
}

TlsSession::Step TlsSession::write(std::span<const char> bytes) {
  std::size_t written = 0;
  ERR_clear_error();
  const int result = SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &written);
  return step_after(result, written);
}

void TlsSession::say_goodbye() {
  if (!is_broken_ && SSL_is_init_finished(ssl_.get()) == 1) SSL_shutdown(ssl_.get());
}

TlsSession::Step TlsSession::step_after(int result, std::size_t bytes) {
  if (result == 1) return {.bytes = bytes};
  const int kind = SSL_get_error(ssl_.get(), result);
  if (kind == SSL_ERROR_WANT_READ) return {.wait = Wait::readable};
  if (kind == SSL_ERROR_WANT_WRITE) return {.wait = Wait::writable};
  if (kind == SSL_ERROR_ZERO_RETURN) return {.ended = true, .failure = "the connection was closed"};
  is_broken_ = true;
  const auto verdict = SSL_get_verify_result(ssl_.get());
  return {.failure = "TLS: " + (verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
                                                     : take_error())};
}

}  // namespace baton::net
