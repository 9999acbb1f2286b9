#pragma once

namespace baton::net {

// The file of certificate authorities that this host trusts, or null. A packaged libcurl or OpenSSL
// does not know where a distribution keeps it.
const char* host_authorities();

}  // namespace baton::net
