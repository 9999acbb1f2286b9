#include "baton/config/workers.h"

#include <algorithm>

#include "access.h"
#include "kubernetes.h"

namespace baton::config {
namespace {

using engines::Adapter;
namespace fs = std::filesystem;

net::Address read_url(const Yaml& node, std::string_view scheme) {
  const auto address = net::Address::parse_url(node.string(), scheme);
  if (!address) node.reject(address.error().message);
  return *address;
}

std::string read_host(const Yaml& node) {
  const std::string host = node.string();
  const bool is_ipv6 = std::ranges::count(host, ':') > 1 && !host.starts_with('[');
  const auto address = net::Address::parse((is_ipv6 ? '[' + host + ']' : host) + ":1");
  if (!address) node.reject("must be a host name or an IP address, with no port");
  return address->host;
}

bool is_https(const Yaml& url) {
  return url.string().starts_with("https://");
}

// The addresses that a name stands for must all have a certificate for that name, as must pods.
net::TlsContext read_worker_tls(const Yaml& worker, const std::string& name,
                                const fs::path& config_dir) {
  const auto file = worker.find("ca_file");
  const auto url = worker.find("url");
  const auto identity = worker.find("client_tls");
  if (url ? !is_https(*url) : name.empty()) {
    if (const auto& needless = file ? file : identity)
      needless->reject(url ? "applies only to a url with https://"
                           : "applies only with kubernetes.tls_name");
    return nullptr;
  }
  const auto path = file ? std::optional(read_secret_path(*file, config_dir)) : std::nullopt;
  const auto tls = catching([&] { return net::make_client_tls(path, name); });
  if (!tls) file.value_or(worker).reject(tls.error().message);
  if (identity) read_client_certificate(*identity, *tls, config_dir);
  return *tls;
}

// A setting that the engine has no use for is a mistake, and must not pass for being in force.
const Adapter& read_engine(const Yaml& worker) {
  // A pod that no label speaks for runs vLLM, as in llm-d.
  const Adapter& engine =
      worker.find("kubernetes") && !worker.find("engine")
          ? Adapter::named("vllm")
          : *Adapter::all()[worker.require("engine").choice<std::size_t>(Adapter::names())];
  for (const Adapter* other : Adapter::all()) {
    for (const std::string_view key : other->traits.config_keys) {
      const auto node = worker.find(key);
      if (node && std::ranges::count(engine.traits.config_keys, key) == 0)
        node->reject(fmt::format("applies only to engine: {}", other->traits.name));
    }
  }
  return engine;
}

engines::WorkerClaims read_claims(const Yaml& worker) {
  const auto number = [&](std::string_view key, std::int64_t min, std::int64_t max) {
    const auto node = worker.find(key);
    return node ? std::optional<std::size_t>(node->integer(min, max)) : std::nullopt;
  };
  const auto flag = [&](std::string_view key) {
    const auto node = worker.find(key);
    return node ? std::optional(node->boolean()) : std::nullopt;
  };
  engines::WorkerClaims claims{.ranks = number("ranks", 1, 4096),
                               .block_size = number("block_size", 1, 1 << 20),
                               .context_tokens = number("context_length", 2, INT32_MAX),
                               .capacity_tokens = number("cache_tokens", 1, INT64_MAX),
                               .prefix_cache = flag("prefix_cache"),
                               .deterministic = flag("deterministic").value_or(false),
                               .honours_salt = flag("honours_salt").value_or(false),
                               .guided_decoding = flag("guided_decoding").value_or(false),
                               .repages = flag("repages").value_or(false),
                               .takes_handoffs = flag("takes_handoffs"),
                               .p2p_port = number("p2p_port", 1, UINT16_MAX),
                               .verify_model = flag("verify_model").value_or(true)};
  if (const auto hosts = worker.find("rank_hosts")) {
    if (flag("follow_dns") == true) hosts->reject("cannot go with follow_dns");
    for (const Yaml& host : hosts->items()) claims.rank_hosts.push_back(read_host(host));
  }
  if (const auto type = worker.find("kv_cache_dtype")) claims.kv_type = type->string();
  if (const auto adapters = worker.find("adapters")) {
    for (const Yaml& adapter : adapters->items()) {
      adapter.allow_keys({"name", "path"});
      claims.adapters.push_back(
          {adapter.require("name").string(), adapter.require("path").string()});
    }
  }
  return claims;
}

fleet::WorkerConfig read_host_entry(const Yaml& node, const fs::path& config_dir) {
  fleet::WorkerConfig worker{.address = read_worker_url(node.require("url")),
                             .engine = &read_engine(node),
                             .role = node.require("role").choice<Role>(kRoleNames)};
  const auto follow = node.find("follow_dns");
  const bool follows_dns = follow && follow->boolean();
  if (follows_dns) worker.origin = fleet::Origin::dns;
  worker.tls = read_worker_tls(node, follows_dns ? worker.address.host : "", config_dir);
  return worker;
}

fleet::WorkerConfig read_pods_entry(const Yaml& node, const fs::path& config_dir) {
  const auto query = std::make_shared<fleet::PodQuery>(read_pod_query(node));
  const auto role = node.find("role");
  const auto tls_name = node.require("kubernetes").find("tls_name");
  return {.address = {query->describe(), query->ports.empty() ? std::uint16_t{0} : query->ports[0]},
          .tls = read_worker_tls(node, tls_name ? read_host(*tls_name) : "", config_dir),
          .engine = &read_engine(node),
          .role = role ? role->choice<Role>(kRoleNames) : Role::both,
          .origin = fleet::Origin::kubernetes,
          .pods = query};
}

// Pods' labels can divide one set among the roles.
bool is_same_entry(const fleet::WorkerConfig& one, const fleet::WorkerConfig& other) {
  return one.address == other.address && (!one.pods || one.role == other.role);
}

}  // namespace

net::Address read_worker_url(const Yaml& node) {
  return read_url(node, is_https(node) ? "https" : "http");
}

fleet::WorkerConfig read_worker(const Yaml& node, const fs::path& config_dir) {
  std::vector<std::string_view> keys{
      "url",          "engine",       "role",          "kv_events",
      "kv_replay",    "ca_file",      "api_key_file",  "context_length",
      "cache_tokens", "prefix_cache", "deterministic", "follow_dns",
      "rank_hosts",   "verify_model", "kubernetes",    "client_tls"};
  for (const Adapter* engine : Adapter::all()) {
    for (const std::string_view key : engine->traits.config_keys) {
      if (std::ranges::count(keys, key) == 0) keys.push_back(key);
    }
  }
  node.allow_keys(keys);
  fleet::WorkerConfig worker = node.find("kubernetes") ? read_pods_entry(node, config_dir)
                                                       : read_host_entry(node, config_dir);
  if (const auto events = node.find("kv_events")) worker.kv_events = read_url(*events, "tcp");
  if (const auto replay = node.find("kv_replay")) worker.kv_replay = read_url(*replay, "tcp");
  worker.keys = {.api = read_one_key(node.find("api_key_file"), config_dir),
                 .admin = read_one_key(node.find("admin_key_file"), config_dir),
                 .signing = read_one_key(node.find("signing_key_file"), config_dir)};
  worker.claims = read_claims(node);
  return worker;
}

std::vector<fleet::WorkerConfig> read_workers(const Yaml& list, const fs::path& config_dir) {
  std::vector<fleet::WorkerConfig> workers;
  for (const Yaml& node : list.items()) {
    const fleet::WorkerConfig worker = read_worker(node, config_dir);
    if (std::ranges::any_of(workers,
                            [&](const auto& each) { return is_same_entry(each, worker); })) {
      node.reject(
          fmt::format("{} is listed twice", worker.pods ? worker.address.host : worker.url()));
    }
    workers.push_back(worker);
  }
  const auto has_any_role = [](const auto& each) {
    return each.pods && each.pods->role_from_labels;
  };
  if (std::ranges::any_of(workers, has_any_role)) return workers;
  const auto has = [&](Role role) {
    return std::ranges::count(workers, role, &fleet::WorkerConfig::role) > 0;
  };
  if (has(Role::prefill) ? !has(Role::decode) && !has(Role::both) : has(Role::decode)) {
    list.reject("prefill and decode workers work only together: add the other, or use role: both");
  }
  // With no decode worker, the prefill workers can only be meant for the `both` workers.
  for (fleet::WorkerConfig& worker : workers) {
    if (worker.role == Role::both && has(Role::prefill) && !has(Role::decode) &&
        !worker.claims.takes_handoffs)
      worker.claims.takes_handoffs = true;
  }
  return workers;
}

}  // namespace baton::config
