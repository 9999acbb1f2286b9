#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "baton/base/vector_level.h"

namespace baton::engines {

// Fills `numbers` from the start of `bytes`, and takes those bytes off. If the values there are not
// all numbers from 0 to 2^32 - 1, it takes nothing and returns false.
bool take_msgpack_numbers(std::string_view& bytes, std::span<std::uint32_t> numbers,
                          VectorLevel level = best_vector_level());

}  // namespace baton::engines
