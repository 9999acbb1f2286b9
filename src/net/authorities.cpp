#include "authorities.h"

#include <cstdlib>
#include <initializer_list>

#include <unistd.h>

namespace baton::net {

const char* host_authorities() {
  const char* named = std::getenv("SSL_CERT_FILE");
  for (const char* file : {named,
                           "/etc/ssl/certs/ca-certificates.crt",  // Debian and Ubuntu
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // RHEL
                           "/etc/pki/tls/certs/ca-bundle.crt",                   // its older name
                           "/etc/ssl/ca-bundle.pem"}) {                          // SUSE
    if (file != nullptr && access(file, R_OK) == 0) return file;
  }
  return nullptr;
}

}  // namespace baton::net
