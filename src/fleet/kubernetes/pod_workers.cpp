#include "pod_workers.h"

#include "baton/base/text.h"

namespace baton::fleet::kubernetes {
namespace {

using Ports = std::vector<std::uint16_t>;

constexpr std::string_view kRoleLabel = "llm-d.ai/role";
constexpr std::string_view kSetRoleLabel = "disaggregatedset.x-k8s.io/role";
constexpr std::string_view kEngineLabel = "llm-d.ai/engine-type";
constexpr std::string_view kGroupIndexLabel = "leaderworkerset.sigs.k8s.io/worker-index";

std::optional<Role> labelled_role(const Pod& pod) {
  std::string_view name = pod.label(kRoleLabel);
  if (name.empty()) name = pod.label(kSetRoleLabel);
  if (name == "prefill-decode") return Role::both;
  if (std::ranges::count(kRoleNames, name) == 0) return std::nullopt;
  return from_name<Role>(kRoleNames, name);
}

// Nothing if the pod is for another entry.
std::optional<Role> role_of(const WorkerConfig& entry, const Pod& pod, bool has_prefill_pods) {
  std::optional<Role> role = labelled_role(pod);
  // A DisaggregatedSet may call its roles anything, but llm-d's other roles are other stages.
  if (const auto name = pod.label(kRoleLabel); !role && !name.empty()) {
    throw_invalid("its label {} is '{}', and not prefill, decode, prefill-decode or both",
                  kRoleLabel, excerpt(name));
  }
  // As in llm-d.
  if (!role && has_prefill_pods) role = Role::decode;
  if (entry.pods->role_from_labels) return role.value_or(Role::both);
  if (role && (role == Role::prefill) != (entry.role == Role::prefill)) return std::nullopt;
  return entry.role;
}

const engines::Adapter* engine_of(const WorkerConfig& entry, const Pod& pod) {
  std::string_view name = pod.label(kEngineLabel);
  if (!entry.pods->engine_from_labels || name.empty()) return entry.engine;
  if (name == "trtllm-serve") name = "trtllm";
  const std::vector<std::string_view> known = engines::Adapter::names();
  if (std::ranges::count(known, name) == 0) {
    throw_invalid("its label {} is '{}', and not one of {}", kEngineLabel, excerpt(name),
                  comma_list(known));
  }
  return &engines::Adapter::named(name);
}

Ports read_port_list(std::string_view annotation, std::string_view text) {
  Ports ports;
  for (std::string_view rest = trimmed(text); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), item.size() + 1));
    const std::uint16_t port = parse_whole<std::uint16_t>(trimmed(item)).value_or(0);
    if (port == 0 || ports.size() == kMaxPortsOfPod) {
      throw_invalid("its annotation {} is '{}', and not a list of up to {} ports like 8000,8001",
                    annotation, excerpt(text), kMaxPortsOfPod);
    }
    ports.push_back(port);
  }
  return ports;
}

void move_to_pod(std::optional<net::Address>& events, const Pod& pod, std::size_t offset) {
  if (!events) return;
  if (events->port + offset > UINT16_MAX) throw_invalid("its event ports would pass 65535");
  events = {pod.ip, static_cast<std::uint16_t>(events->port + offset)};
}

std::vector<WorkerConfig> workers_of_pod(const WorkerConfig& entry, const Pod& pod, Ports ports,
                                         bool has_prefill_pods) {
  const std::optional<Role> role = role_of(entry, pod, has_prefill_pods);
  if (!role) return {};
  if (pod.worker_ports && !trimmed(*pod.worker_ports).empty())
    ports = read_port_list(kWorkerPortsAnnotation, *pod.worker_ports);
  const Ports active =
      pod.active_ports ? read_port_list(kActivePortsAnnotation, *pod.active_ports) : ports;

  std::vector<WorkerConfig> workers;
  for (std::size_t index = 0; index < ports.size(); ++index) {
    if (std::ranges::count(active, ports[index]) == 0) continue;
    WorkerConfig& worker = workers.emplace_back(entry);
    worker.address = {pod.ip, ports[index]};
    worker.role = *role;
    worker.engine = engine_of(entry, pod);
    worker.pod = {pod.name, pod.uid, std::string(pod.label(entry.pods->revision_label))};
    if (worker.pod.revision.empty()) {
      worker.pod.image = pod.image;
      worker.pod.cache_flags = pod.cache_flags;
    }
    move_to_pod(worker.kv_events, pod, index);
    move_to_pod(worker.kv_replay, pod, index);
    if (role == Role::both && has_prefill_pods && !worker.claims.takes_handoffs)
      worker.claims.takes_handoffs = true;
  }
  return workers;
}

}  // namespace

PodWorkers workers_of(const WorkerConfig& entry, const Pods& pods,
                      std::span<const std::uint16_t> ports) {
  // Those that are not ready count too, so that no role changes when a prefill pod restarts.
  const bool has_prefill_pods = std::ranges::any_of(
      pods, [](const auto& each) { return labelled_role(each.second) == Role::prefill; });
  PodWorkers found;
  for (const auto& each : pods) {
    const Pod& pod = each.second;
    const std::string_view index = pod.label(kGroupIndexLabel);
    if (!pod.can_serve || (entry.pods->leaders_only && !index.empty() && index != "0")) continue;
    auto workers = catching(
        [&] { return workers_of_pod(entry, pod, {ports.begin(), ports.end()}, has_prefill_pods); });
    if (workers) {
      std::ranges::move(*workers, std::back_inserter(found.workers));
    } else {
      found.complaints.push_back(
          fmt::format("pod {} is left out: {}", excerpt(pod.name), workers.error().message));
    }
  }
  return found;
}

}  // namespace baton::fleet::kubernetes
