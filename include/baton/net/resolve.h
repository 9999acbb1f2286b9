#pragma once

#include <string>
#include <vector>

#include "baton/base/error.h"

namespace baton::net {

// A name's IP addresses, sorted. IPv6 ones come only if it has no others, since a host with both
// would count twice. There are none for a name that does not exist; an error means that we cannot
// tell. It blocks.
Result<std::vector<std::string>> resolve(const std::string& name);

}  // namespace baton::net
