#include "access.h"

#include <algorithm>
#include <sstream>

#include "baton/base/file.h"
#include "baton/base/text.h"
#include "baton/base/watched_files.h"

namespace baton::config {
namespace {

namespace fs = std::filesystem;

net::TlsContext read_tls(const std::optional<Yaml>& node, const fs::path& config_dir) {
  if (!node) return nullptr;
  node->allow_keys({"certificate_file", "key_file", "client_ca_file"});
  const fs::path certificate = read_secret_path(node->require("certificate_file"), config_dir);
  const fs::path key = read_secret_path(node->require("key_file"), config_dir);
  const auto tls = catching([&] { return net::make_server_tls(certificate, key); });
  if (!tls) node->reject(tls.error().message);
  if (const auto file = node->find("client_ca_file")) {
    const fs::path authorities = read_secret_path(*file, config_dir);
    const auto required = catching([&] { net::require_client_certificates(*tls, authorities); });
    if (!required) file->reject(required.error().message);
  }
  return *tls;
}

TenantEntry read_tenant(const Yaml& node, const fs::path& config_dir) {
  node.allow_keys({"name", "key_file", "weight", "concurrency", "tokens_per_minute", "max_priority",
                   "own_cache"});
  TenantEntry tenant{.name = node.require("name").string(),
                     .keys = read_key_file(node.require("key_file"), config_dir)};
  if (!is_plain_name(tenant.name))
    node.require("name").reject("expected up to 128 letters, digits and -_.:");
  if (const auto weight = node.find("weight")) tenant.weight = weight->number(0.001, 1e6);
  if (const auto limit = node.find("concurrency"))
    tenant.limits.concurrency = limit->integer(1, INT32_MAX);
  if (const auto limit = node.find("tokens_per_minute"))
    tenant.limits.tokens_per_minute = limit->integer(1, INT64_MAX);
  if (const auto limit = node.find("max_priority"))
    tenant.max_priority = limit->integer(0, INT32_MAX);
  if (const auto own = node.find("own_cache")) tenant.own_cache = own->boolean();
  return tenant;
}

bool share_a_key(const std::vector<std::string>& some, const std::vector<std::string>& others) {
  return std::ranges::find_first_of(some, others) != some.end();
}

}  // namespace

fs::path read_secret_path(const Yaml& node, const fs::path& config_dir) {
  constexpr std::string_view kPrefix = "credential:";
  const std::string path = node.string();
  const auto watched = [](const fs::path& file) {
    WatchedFiles::note(file);  // OpenSSL opens a certificate itself.
    return file;
  };
  if (!path.starts_with(kPrefix)) return watched(config_dir / path);
  const char* credentials = std::getenv("CREDENTIALS_DIRECTORY");
  if (credentials == nullptr)
    node.reject(
        "needs $CREDENTIALS_DIRECTORY, which systemd sets for a unit with LoadCredential=; "
        "by hand, set it to the folder with those files");
  return watched(fs::path(credentials) / path.substr(kPrefix.size()));
}

std::vector<std::string> read_key_file(const Yaml& node, const fs::path& config_dir) {
  const auto content = read_file(read_secret_path(node, config_dir));
  if (!content)
    node.reject(
        fmt::format("expected the path of a file that holds the key: {}", content.error().message));
  std::istringstream lines{std::string(without_byte_order_mark(*content))};
  std::vector<std::string> keys;
  std::size_t number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    const std::string_view key = trimmed(line);
    if (key.empty() || key.starts_with('#')) continue;
    if (!std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; }))
      node.reject(fmt::format(
          "line {} of the file must hold just the key, in plain ASCII with no space", number));
    keys.emplace_back(key);
  }
  if (keys.empty()) node.reject("the file holds no key");
  return keys;
}

std::string read_one_key(const std::optional<Yaml>& node, const fs::path& config_dir) {
  if (!node) return "";
  const std::vector<std::string> keys = read_key_file(*node, config_dir);
  if (keys.size() > 1) node->reject("the file must hold just the key, as one line");
  return keys[0];
}

void read_client_certificate(const Yaml& node, const net::TlsContext& tls,
                             const fs::path& config_dir) {
  node.allow_keys({"certificate_file", "key_file"});
  const fs::path certificate = read_secret_path(node.require("certificate_file"), config_dir);
  const fs::path key = read_secret_path(node.require("key_file"), config_dir);
  const auto used = catching([&] { net::use_certificate(tls, certificate, key); });
  if (!used) node.reject(used.error().message);
}

void read_access(const Yaml& root, const fs::path& config_dir, Config& config) {
  config.tls = read_tls(root.find("tls"), config_dir);
  config.admin_tls = read_tls(root.find("admin_tls"), config_dir);
  if (const auto file = root.find("admin_key_file")) {
    config.admin_keys = read_key_file(*file, config_dir);
  } else if (!config.admin_listen.is_loopback()) {
    root.require("admin_listen").reject("must be a loopback address unless admin_key_file is set");
  }

  const auto list = root.find("tenants");
  for (const Yaml& node : list ? list->items() : std::vector<Yaml>()) {
    TenantEntry tenant = read_tenant(node, config_dir);
    if (share_a_key(tenant.keys, config.admin_keys))
      node.reject("one of its keys is the admin port's too");
    for (const TenantEntry& other : config.tenants) {
      if (other.name == tenant.name)
        node.reject(fmt::format("another tenant is named '{}' already", other.name));
      if (share_a_key(tenant.keys, other.keys))
        node.reject(fmt::format("one of its keys belongs to '{}' too", other.name));
    }
    config.tenants.push_back(std::move(tenant));
  }
}

}  // namespace baton::config
