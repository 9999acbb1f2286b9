#pragma once

#include <filesystem>
#include <optional>

#include "baton/net/address.h"
#include "baton/net/client_pem.h"

namespace baton::fleet::kubernetes {

// What the process's variables say of a cluster. Each is empty if it is not set.
struct Environment {
  std::string kubeconfig;  // files, with colons between them
  std::string service_host;
  std::string service_port;
  std::filesystem::path account_dir;

  static Environment read();
};

// Where the API server is, and who baton is to it.
struct Cluster {
  net::Address server;
  std::string path_prefix;
  std::optional<net::ClientPem> tls;  // none for plain HTTP
  std::string token;                  // empty if there is none
  std::string own_namespace;

  // Tokens rotate, so this is called for each request. It throws a Failure that names the file at
  // fault, and quotes no secret.
  static Cluster find(const Environment& environment);
};

}  // namespace baton::fleet::kubernetes
