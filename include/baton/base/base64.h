#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace baton {

std::string encode_base64(std::string_view bytes);
// Nothing unless `text` is padded base64 on one line.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace baton
