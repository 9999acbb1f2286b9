#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/ids.h"

namespace baton {

// Each in decimal, with a comma after it.
void append_ids(std::string& out, std::span<const TokenId> ids);
// The `count` ids that `append_ids` has written.
std::vector<TokenId> read_ids(std::string_view text, std::size_t count);

}  // namespace baton
