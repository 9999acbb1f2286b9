#pragma once

#include "../worker_source.h"

namespace baton::fleet::kubernetes {

// A worker at each port of each ready pod. It follows the pods on a thread of its own, and calls
// `on_news` there.
std::shared_ptr<WorkerSource> make_pod_source(const PodQuery& query, std::function<void()> on_news);

}  // namespace baton::fleet::kubernetes
