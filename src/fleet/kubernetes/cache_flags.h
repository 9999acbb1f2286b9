#pragma once

#include <string>

#include "baton/base/json.h"

namespace baton::fleet::kubernetes {

// Those of an engine container's flags on which prefill and decode must agree, and which its server
// does not report alike in every engine. It is like "dtype=bfloat16 model=Qwen/Qwen3-8B".
std::string read_cache_flags(Json container);

}  // namespace baton::fleet::kubernetes
