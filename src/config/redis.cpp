#include "redis.h"

#include "baton/base/text.h"

#include "access.h"

namespace baton::config {
namespace {

net::RedisServer read_redis_server(const Yaml& node, const std::filesystem::path& config_dir) {
  const Yaml url = node.is_scalar() ? node : node.require("url");
  auto server = net::RedisServer::parse_url(url.string());
  if (!server) url.reject(server.error().message);
  if (node.is_scalar()) {
    if (url.string().starts_with("rediss://")) server->tls = net::make_client_tls(std::nullopt);
    return *server;
  }
  server->password = read_one_key(node.find("password_file"), config_dir);
  if (const auto user = node.find("user")) {
    if (server->password.empty()) user->reject("needs password_file");
    server->user = user->string();
  }

  const auto file = node.find("ca_file");
  const auto identity = node.find("client_tls");
  if (!url.string().starts_with("rediss://")) {
    if (const auto& needless = file ? file : identity)
      needless->reject("applies only to a url with rediss://");
    return *server;
  }
  const auto path = file ? std::optional(read_secret_path(*file, config_dir)) : std::nullopt;
  const auto tls = catching([&] { return net::make_client_tls(path); });
  if (!tls) file.value_or(url).reject(tls.error().message);
  if (identity) read_client_certificate(*identity, *tls, config_dir);
  server->tls = *tls;
  return *server;
}

std::string read_group(const Yaml& group) {
  if (!is_plain_name(group.string())) group.reject("expected up to 128 letters, digits and -_.:");
  return group.string();
}

// Under systemd the config's own folder is read-only.
std::filesystem::path read_store_file(const Yaml& name, const std::filesystem::path& config_dir) {
  // Someone who writes one of these wants no file of that name.
  constexpr auto kWords = std::to_array<const char*>(
      {"true", "false", "yes", "no", "on", "off", "none", "null", "redis", "sqlite", "memory"});
  const std::string text = name.string();
  const auto is_same_word = [&](const char* word) { return strcasecmp(text.c_str(), word) == 0; };
  if (text.contains(':') || text.starts_with('~') || std::ranges::any_of(kWords, is_same_word)) {
    name.reject(
        "expected a file's name with no ':' or '~', such as responses.db, or a redis:// URL. To "
        "keep nothing, leave 'store' out");
  }
  const char* state_dir = std::getenv("STATE_DIRECTORY");
  return (state_dir != nullptr ? state_dir : config_dir) / text;
}

store::Settings read_store_settings(const Yaml& node, const std::filesystem::path& config_dir) {
  if (node.is_scalar() && node.string().contains("://"))
    return {read_redis_server(node, config_dir)};
  if (node.is_scalar()) return {read_store_file(node, config_dir)};

  store::Settings settings;
  if (const auto file = node.find("file")) {
    node.allow_keys({"file", "lifetime", "max_bytes"});
    settings.place = read_store_file(*file, config_dir);
  } else {
    node.allow_keys({"file", "url", "user", "password_file", "ca_file", "client_tls", "group",
                     "lifetime", "max_bytes"});
    if (!node.find("url")) node.reject("needs a 'file' or a 'url'");
    settings.place = read_redis_server(node, config_dir);
  }
  if (const auto group = node.find("group")) settings.group = read_group(*group);
  if (const auto time = node.find("lifetime"))
    settings.lifetime = time->duration(/*max_days=*/3650);
  if (const auto size = node.find("max_bytes")) settings.max_bytes = size->byte_size(64 << 10);
  return settings;
}

}  // namespace

void read_store(const Yaml& node, Config& config) {
  const store::Settings& settings =
      config.store.emplace(read_store_settings(node, config.directory));
  const auto* server = std::get_if<net::RedisServer>(&settings.place);
  const auto has_limits = [](const TenantEntry& tenant) {
    return tenant.limits != limits::Limits();
  };
  if (server != nullptr && !config.shared_limits && std::ranges::any_of(config.tenants, has_limits))
    config.shared_limits = {*server, settings.group};
}

limits::SharingSettings read_shared_limits(const Yaml& node,
                                           const std::filesystem::path& config_dir) {
  node.allow_keys({"url", "user", "password_file", "ca_file", "client_tls", "group", "routers"});
  limits::SharingSettings settings{.server = read_redis_server(node, config_dir)};
  if (const auto group = node.find("group")) settings.group = read_group(*group);
  if (const auto routers = node.find("routers")) settings.routers = routers->integer(1, 1024);
  return settings;
}

}  // namespace baton::config
