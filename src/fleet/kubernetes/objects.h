#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "baton/base/json.h"
#include "baton/routing/eligibility.h"

// Reads the API server's objects. Each reader throws a Failure that says what is missing.
namespace baton::fleet::kubernetes {

// What baton needs of a pod. Most changes of a pod leave this as it is.
struct Pod {
  std::string uid;
  std::string name;
  std::string image;                // of its engine's container
  routing::CacheFlags cache_flags;  // likewise
  std::string ip;                   // empty until it has one
  bool can_serve = false;           // it is ready, has an address, and is not terminating
  std::map<std::string, std::string, std::less<>> labels;
  // Annotations, as they are written.
  std::optional<std::string> worker_ports;
  std::optional<std::string> active_ports;

  std::string_view label(std::string_view key) const;  // empty if it has none
  bool operator==(const Pod&) const = default;
};

// By uid, since names and addresses are reused.
using Pods = std::map<std::string, Pod>;

struct Pool {
  std::string selector;
  std::vector<std::uint16_t> ports;

  bool operator==(const Pool&) const = default;
};

inline constexpr std::string_view kWorkerPortsAnnotation = "smg.ai/worker-ports";
inline constexpr std::string_view kActivePortsAnnotation = "llm-d.ai/active-ports";

Pod read_pod(Json object);
Pool read_pool(Json object);
// The `resourceVersion` of an object or a list.
std::string read_version(Json object);

}  // namespace baton::fleet::kubernetes
