#pragma once

#include <span>
#include <string>

#include "baton/base/ids.h"

namespace baton {

// Each in decimal, with a comma after it.
void append_ids(std::string& out, std::span<const TokenId> ids);

}  // namespace baton
