#pragma once

#include <string>
#include <string_view>

// Both give lower-case hex digits.
namespace baton::engines {

std::string sha256_hex(std::string_view text);
std::string hmac_sha256_hex(std::string_view key, std::string_view text);

}  // namespace baton::engines
