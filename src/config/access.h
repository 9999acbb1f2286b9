#pragma once

#include "baton/base/yaml.h"
#include "baton/config/config.h"

namespace baton::config {

// A file that may be secret. `credential:NAME` stands for one that systemd has loaded for us.
std::filesystem::path read_secret_path(const Yaml& node, const std::filesystem::path& config_dir);

// A file of keys, one to a line. They go into headers, and never into a message.
std::vector<std::string> read_key_file(const Yaml& node, const std::filesystem::path& config_dir);

// A file with just one. Without a file, it is empty.
std::string read_one_key(const std::optional<Yaml>& node, const std::filesystem::path& config_dir);

// A `client_tls`, which `tls` then shows to servers.
void read_client_certificate(const Yaml& node, const net::TlsContext& tls,
                             const std::filesystem::path& config_dir);

// Reads who may come in: TLS, the tenants and the admin port's key. It needs `admin_listen`.
void read_access(const Yaml& root, const std::filesystem::path& config_dir, Config& config);

}  // namespace baton::config
