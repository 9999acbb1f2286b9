#include "redis.h"

#include "baton/base/text.h"

#include "access.h"

namespace baton::config {
namespace {

net::RedisServer read_redis_server(const Yaml& node, const std::filesystem::path& config_dir) {
  const Yaml url = node.require("url");
  auto server = net::RedisServer::parse_url(url.string());
  if (!server) url.reject(server.error().message);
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

}  // namespace

limits::SharingSettings read_shared_limits(const Yaml& node,
                                           const std::filesystem::path& config_dir) {
  node.allow_keys({"url", "user", "password_file", "ca_file", "client_tls", "group", "routers"});
  limits::SharingSettings settings{.server = read_redis_server(node, config_dir)};
  if (const auto group = node.find("group")) {
    settings.group = group->string();
    if (!is_plain_name(settings.group))
      group->reject("expected up to 128 letters, digits and -_.:");
  }
  if (const auto routers = node.find("routers")) settings.routers = routers->integer(1, 1024);
  return settings;
}

}  // namespace baton::config
