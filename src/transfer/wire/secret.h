#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace baton::kv {

std::string random_bytes(std::size_t count);
std::uint64_t random_number();

// HMAC-SHA-256.
std::string sign(std::string_view key, std::string_view text);
// Takes the same time wherever they differ.
bool same_signature(std::string_view first, std::string_view second);

}  // namespace baton::kv
