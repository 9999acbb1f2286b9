#pragma once

#include "baton/base/yaml.h"
#include "baton/fleet/pod_query.h"

namespace baton::config {

// For a worker's entry that has the key `kubernetes`.
fleet::PodQuery read_pod_query(const Yaml& worker);

}  // namespace baton::config
