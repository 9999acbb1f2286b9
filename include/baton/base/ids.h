#pragma once

#include <cstdint>
#include <string>

namespace baton {

using TokenId = std::int32_t;

// Unique in practice, but not secret.
std::uint64_t random_u64();

// 32 hex digits. The length is fixed because SGLang aborts requests by id prefix.
std::string random_id();
// The same, and nobody can guess it.
std::string secret_id();

}  // namespace baton
