#include "kubeconfig.h"

#include "baton/base/base64.h"
#include "baton/base/file.h"
#include "baton/base/text.h"
#include "baton/base/yaml.h"

namespace baton::fleet::kubernetes {
namespace {

// A mapping in one of the files.
struct Section {
  Yaml node;
  std::filesystem::path folder;  // that its paths are relative to

  // kubectl writes "" or null for what is not set.
  std::string text(std::string_view key) const {
    const auto value = node.find(key);
    return value ? catching([&] { return value->string(); }).value_or("") : "";
  }

  std::string file(std::string_view key) const {
    if (text(key).empty()) return "";
    auto content = read_file(folder / text(key));
    if (!content) node.require(key).reject(content.error().message);
    return std::string(without_byte_order_mark(*content));
  }

  // From KEY-data, or else from the file that KEY names.
  std::string pem(const std::string& key) const;
};

std::string Section::pem(const std::string& key) const {
  std::string digits = text(key + "-data");
  std::erase_if(digits, [](char digit) { return kWhiteSpace.contains(digit); });
  if (digits.empty()) return file(key);
  auto bytes = decode_base64(digits);
  if (!bytes) node.require(key + "-data").reject("expected base64");
  return std::move(*bytes);
}

std::vector<Section> load_kubeconfigs(std::string_view paths) {
  std::vector<Section> files;
  for (std::string_view rest = paths; !rest.empty();) {
    const std::string path(rest.substr(0, rest.find(':')));
    rest.remove_prefix(std::min(rest.size(), path.size() + 1));
    if (path.empty() || !is_present(path)) continue;
    const std::string text = value_or_throw(read_file(path));
    const auto root = catching([&] { return Yaml::parse(text, path); });
    // The parser's own message quotes the line, which may hold a token.
    if (!root) throw_invalid("{} is empty or is not valid YAML", path);
    if (!catching([&] { root->find("kind"); })) throw_invalid("{} is not a kubeconfig", path);
    files.push_back({*root, std::filesystem::path(path).parent_path()});
  }
  if (files.empty()) throw_invalid("KUBECONFIG names no file that exists: {}", paths);
  return files;
}

// `kind` is "context", "cluster" or "user".
Section find_section(const std::vector<Section>& files, const std::string& kind,
                     const std::string& name) {
  for (const Section& file : files) {
    const auto items = catching([&] { return file.node.require(kind + "s").items(); });
    for (const Yaml& item : items.value_or(std::vector<Yaml>())) {
      if (item.require("name").string() == name) return {item.require(kind), file.folder};
    }
  }
  throw_invalid("KUBECONFIG has no {} named '{}'", kind, excerpt(name));
}

void read_server(const Section& section, Cluster& cluster) {
  const Yaml node = section.node.require("server");
  const std::string url = node.string();
  // The message must not repeat such a URL.
  if (url.contains('@')) node.reject("must hold no user or password");
  const bool is_plain = url.starts_with("http://");
  const std::size_t path = std::min(url.find('/', std::string_view("https://").size()), url.size());
  const auto server = net::Address::parse_url(url.substr(0, path), is_plain ? "http" : "https");
  if (!server) node.reject(server.error().message);
  cluster.server = *server;
  cluster.path_prefix = url.substr(path);
  if (cluster.path_prefix.ends_with('/')) cluster.path_prefix.pop_back();
  if (cluster.path_prefix.find_first_of(kWhiteSpace) != std::string::npos)
    node.reject("expected a URL with no spaces");
  if (!section.text("proxy-url").empty())
    section.node.require("proxy-url").reject("baton does not call the API server through a proxy");
  if (is_plain) return;
  if (const auto skips = section.node.find("insecure-skip-tls-verify");
      !section.text("insecure-skip-tls-verify").empty() && skips->boolean())
    skips->reject("baton always verifies the API server; give certificate-authority instead");
  cluster.tls = {.authorities = section.pem("certificate-authority"),
                 .server_name = section.text("tls-server-name")};
}

void read_user(const Section& user, Cluster& cluster) {
  cluster.token =
      trimmed(user.text("tokenFile").empty() ? user.text("token") : user.file("tokenFile"));
  if (cluster.tls) {
    cluster.tls->certificate_chain = user.pem("client-certificate");
    cluster.tls->key = user.pem("client-key");
  }
  if (!cluster.token.empty() || (cluster.tls && !cluster.tls->key.empty())) return;
  for (const std::string_view key : {"exec", "auth-provider", "username"}) {
    if (const auto other = user.node.find(key))
      other->reject("baton takes only a token, a tokenFile or a client certificate");
  }
}

}  // namespace

Cluster read_kubeconfig(std::string_view paths) {
  const std::vector<Section> files = load_kubeconfigs(paths);
  std::string current;
  for (const Section& file : files) {
    if (current.empty()) current = file.text("current-context");
  }
  if (current.empty()) throw_invalid("KUBECONFIG has no current-context: {}", paths);
  const Section context = find_section(files, "context", current);
  Cluster cluster{.own_namespace = context.text("namespace")};
  if (cluster.own_namespace.empty()) cluster.own_namespace = "default";
  read_server(find_section(files, "cluster", context.text("cluster")), cluster);
  if (const std::string user = context.text("user"); !user.empty())
    read_user(find_section(files, "user", user), cluster);
  return cluster;
}

}  // namespace baton::fleet::kubernetes
