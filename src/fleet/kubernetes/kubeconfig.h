#pragma once

#include "cluster.h"

namespace baton::fleet::kubernetes {

// The current context of the files in `paths`, which has colons between them. As for kubectl, the
// first file to define a name wins. Throws a Failure.
Cluster read_kubeconfig(std::string_view paths);

}  // namespace baton::fleet::kubernetes
