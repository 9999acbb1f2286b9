#include "nearest.h"

#include <algorithm>
#include <vector>

namespace baton::kv {

std::size_t nearest_path(std::span<const std::string> paths, const std::string& own,
                         std::size_t ordinal) {
  std::ptrdiff_t most = 0;
  std::vector<std::size_t> best;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    const auto parts = std::count(own.begin(), std::ranges::mismatch(own, paths[index]).in1, '/');
    if (parts > most) best.clear();
    most = std::max(most, parts);
    if (parts == most) best.push_back(index);
  }
  return best.at(ordinal % best.size());
}

}  // namespace baton::kv
