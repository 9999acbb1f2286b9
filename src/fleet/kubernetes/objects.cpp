#include "objects.h"

#include <algorithm>

#include <arpa/inet.h>

#include "baton/fleet/pod_query.h"

#include "cache_flags.h"

namespace baton::fleet::kubernetes {
namespace {

bool is_ip_address(const std::string& text) {
  in6_addr address{};
  return !text.contains('\0') && (inet_pton(AF_INET, text.c_str(), &address) == 1 ||
                                  inet_pton(AF_INET6, text.c_str(), &address) == 1);
}

bool is_ready(Json status) {
  const auto phase = status["phase"].string();
  if (phase == "Succeeded" || phase == "Failed") return false;
  return std::ranges::any_of(status["conditions"].items(), [](Json condition) {
    return condition["type"].string() == "Ready" && condition["status"].string() == "True";
  });
}

// A service mesh may put its proxy first.
Json engine_container(Json pod) {
  const std::vector<Json> containers = pod["spec"]["containers"].items();
  const auto named =
      pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"].string();
  auto engine = std::ranges::find_if(containers, [](Json container) {
    return std::ranges::any_of(
        container["resources"]["limits"].members(),
        [](const Json::Member& limit) { return limit.first.contains("gpu"); });
  });
  if (engine == containers.end() && named)
    engine = std::ranges::find(containers, named, [](Json each) { return each["name"].string(); });
  if (engine == containers.end()) engine = containers.begin();
  return containers.empty() ? Json() : *engine;
}

}  // namespace

std::string_view Pod::label(std::string_view key) const {
  const auto found = labels.find(key);
  return found == labels.end() ? std::string_view() : found->second;
}

Pod read_pod(Json object) {
  const Json metadata = object["metadata"];
  Pod pod{.uid = std::string(metadata["uid"].string().value_or("")),
          .name = std::string(metadata["name"].string().value_or("")),
          .ip = std::string(object["status"]["podIP"].string().value_or(""))};
  if (pod.uid.empty()) throw_invalid("a pod has no metadata.uid");
  if (!is_ip_address(pod.ip)) pod.ip.clear();
  // A terminating pod stays Ready until its probe fails.
  pod.can_serve =
      !pod.ip.empty() && is_ready(object["status"]) && !metadata["deletionTimestamp"].is_set();
  for (const auto& [key, value] : metadata["labels"].members())
    pod.labels.emplace(key, value.string().value_or(""));
  const Json engine = engine_container(object);
  pod.image = engine["image"].string().value_or("");
  pod.cache_flags = read_cache_flags(engine);
  pod.worker_ports = metadata["annotations"][kWorkerPortsAnnotation].string();
  pod.active_ports = metadata["annotations"][kActivePortsAnnotation].string();
  return pod;
}

Pool read_pool(Json object) {
  Pool pool;
  for (const auto& [key, value] : object["spec"]["selector"]["matchLabels"].members()) {
    pool.selector +=
        fmt::format("{}{}={}", pool.selector.empty() ? "" : ",", key, value.string().value_or(""));
  }
  // An empty selector would match every pod.
  if (pool.selector.empty()) throw_invalid("the pool has no spec.selector.matchLabels");
  for (const Json port : object["spec"]["targetPorts"].items()) {
    const std::int64_t number = port["number"].integer().value_or(0);
    if (number < 1 || number > UINT16_MAX)
      throw_invalid("one of the pool's spec.targetPorts has no number from 1 to 65535");
    pool.ports.push_back(static_cast<std::uint16_t>(number));
  }
  if (pool.ports.empty() || pool.ports.size() > kMaxPortsOfPod)
    throw_invalid("the pool must have 1 to {} spec.targetPorts", kMaxPortsOfPod);
  return pool;
}

std::string read_version(Json object) {
  const std::string_view version = object["metadata"]["resourceVersion"].string().value_or("");
  if (version.empty()) throw_invalid("an object has no metadata.resourceVersion");
  return std::string(version);
}

}  // namespace baton::fleet::kubernetes
