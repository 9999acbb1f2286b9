#pragma once

#include <span>

#include "baton/base/ids.h"

namespace baton {

inline constexpr std::size_t kMaxIdBytes = 12;

// Each in decimal, with a comma after it. `out` has room for kMaxIdBytes each. Returns their end.
char* write_ids(std::span<const TokenId> ids, char* out);

}  // namespace baton
