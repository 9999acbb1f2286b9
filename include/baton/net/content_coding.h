#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "baton/base/error.h"

namespace baton::net {

inline constexpr std::string_view kContentCodings = "gzip, deflate, zstd";

// Undoes a Content-Encoding. `may_grow_to` is asked before the result reaches a size.
Result<std::string> unpack(std::string_view coding, std::string_view packed,
                           const std::function<Result<>(std::size_t)>& may_grow_to);

}  // namespace baton::net
