#pragma once

#include <span>
#include <string>

namespace baton::kv {

// The index of the path that shares the most leading parts with `own`, where a '/' ends a part.
// Devices under one PCIe switch share the most of their paths in /sys. Equals are taken in turn by
// `ordinal`, so that two GPUs beside two network cards use both. There must be a path.
std::size_t nearest_path(std::span<const std::string> paths, const std::string& own,
                         std::size_t ordinal);

}  // namespace baton::kv
