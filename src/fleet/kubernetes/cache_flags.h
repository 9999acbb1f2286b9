#pragma once

#include "baton/base/json.h"
#include "baton/routing/eligibility.h"

namespace baton::fleet::kubernetes {

// From the command line of an engine's container. Nothing is run.
routing::CacheFlags read_cache_flags(Json container);

}  // namespace baton::fleet::kubernetes
