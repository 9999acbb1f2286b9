#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include <endian.h>

namespace baton {

inline std::string to_big_endian(std::uint64_t number) {
  number = htobe64(number);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Nothing unless there are exactly 8 bytes.
inline std::optional<std::uint64_t> from_big_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  if (bytes.size() != sizeof number) return std::nullopt;
  std::memcpy(&number, bytes.data(), sizeof number);
  return be64toh(number);
}

}  // namespace baton
