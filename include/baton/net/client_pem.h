#pragma once

#include <string>

#include "baton/net/tls.h"

namespace baton::net {

// A client's side of TLS, as PEM text in place of files. Each part may be empty.
struct ClientPem {
  std::string authorities;  // if there are none, the system's are trusted
  std::string server_name;  // if there is none, the host that is called
  std::string certificate_chain;
  std::string key;

  bool operator==(const ClientPem&) const = default;
};

// Throws a Failure that names the part at fault.
TlsContext make_client_tls_from(const ClientPem& pem);

}  // namespace baton::net
