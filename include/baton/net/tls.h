#pragma once

#include <filesystem>
#include <memory>
#include <optional>

struct ssl_ctx_st;

namespace baton::net {

// The certificates of one side of TLS connections. Null stands for plain TCP.
using TlsContext = std::shared_ptr<ssl_ctx_st>;

// These take PEM files, and throw a Failure that names the one at fault.
TlsContext make_server_tls(const std::filesystem::path& certificate_chain,
                           const std::filesystem::path& key);
// It verifies a server's chain, and that it is for `name`, or else for the host that is called.
// Without a file it trusts the system's authorities.
TlsContext make_client_tls(const std::optional<std::filesystem::path>& authorities,
                           const std::string& name = "");
// What this side shows its peers.
void use_certificate(const TlsContext& context, const std::filesystem::path& certificate_chain,
                     const std::filesystem::path& key);
// A server's handshake then fails unless the client has a certificate from one of these.
void require_client_certificates(const TlsContext& server,
                                 const std::filesystem::path& authorities);

}  // namespace baton::net
