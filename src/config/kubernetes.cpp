#include "kubernetes.h"

#include <algorithm>

namespace baton::config {
namespace {

std::string read_object_name(const Yaml& node) {
  std::string name = node.string();
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") != std::string::npos ||
      name.starts_with('.'))
    node.reject("expected a Kubernetes name, of lower-case letters, digits, '-' and '.'");
  return name;
}

// The API server judges its syntax.
std::string read_selector(const Yaml& node) {
  std::string selector = catching([&] { return node.string(); }).value_or("");
  // A blank one would match every pod.
  if (selector.find_first_not_of(" \t\r\n") == std::string::npos)
    node.reject(R"(expected a label selector as text, such as "app=qwen3,role=prefill")");
  return selector;
}

std::vector<std::uint16_t> read_pod_ports(const Yaml& node) {
  const auto one = node.find("port");
  const auto list = node.find("ports");
  if (one.has_value() == list.has_value())
    node.reject("with a selector, give either port or ports");
  std::vector<std::uint16_t> ports;
  for (const Yaml& item : one ? std::vector{*one} : list->items()) {
    const auto port = static_cast<std::uint16_t>(item.integer(1, UINT16_MAX));
    if (std::ranges::count(ports, port) > 0) item.reject("this port is listed twice");
    if (ports.size() == fleet::kMaxPortsOfPod)
      item.reject(fmt::format("a pod may have up to {} ports", fleet::kMaxPortsOfPod));
    ports.push_back(port);
  }
  return ports;
}

}  // namespace

fleet::PodQuery read_pod_query(const Yaml& worker) {
  const Yaml node = worker.require("kubernetes");
  node.allow_keys({"namespace", "selector", "pool", "port", "ports", "revision_label",
                   "leaders_only", "tls_name"});
  for (const std::string_view key : {"url", "follow_dns", "rank_hosts"}) {
    if (const auto other = worker.find(key)) other->reject("cannot go with kubernetes");
  }
  fleet::PodQuery query{.role_from_labels = !worker.find("role"),
                        .engine_from_labels = !worker.find("engine")};
  if (const auto name = node.find("namespace")) query.name_space = read_object_name(*name);
  const auto selector = node.find("selector");
  const auto pool = node.find("pool");
  if (selector.has_value() == pool.has_value()) node.reject("give either selector or pool");
  if (selector) {
    query.selector = read_selector(*selector);
    query.ports = read_pod_ports(node);
  } else {
    query.pool = read_object_name(*pool);
    for (const std::string_view key : {"port", "ports"}) {
      if (const auto port = node.find(key)) port->reject("the pool's targetPorts are used instead");
    }
  }
  if (const auto label = node.find("revision_label")) query.revision_label = label->string();
  // Every pod of a pool is an endpoint, by its definition.
  const auto leaders = node.find("leaders_only");
  query.leaders_only = leaders ? leaders->boolean() : selector.has_value();
  return query;
}

}  // namespace baton::config
