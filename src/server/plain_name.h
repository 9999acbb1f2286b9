#pragma once

#include <algorithm>
#include <string_view>

namespace baton::server {

// Whether it is safe to repeat in a header, a log line and a metric's label.
inline bool is_plain_name(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_.:").contains(static_cast<char>(c));
  };
  return !name.empty() && name.size() <= 128 && std::ranges::all_of(name, allowed);
}

}  // namespace baton::server
