#pragma once

#include <optional>

#include "baton/transfer/layout.h"

// The cache layouts of some real models, for simulators, tests and benchmarks.
namespace baton::kv {

struct PresetCache {
  std::string preset;
  std::optional<std::uint64_t> layers;  // in place of the model's own number
  std::string model;
  std::uint64_t page_tokens = 0;
  std::uint64_t page_count = 0;
};

std::vector<std::string> preset_names();

// Stages share the layers as evenly as they can. Throws a TransferError for an unknown preset, and
// for a shard that the model cannot be cut into.
Layout make_layout(const PresetCache& cache, const Shard& shard);

}  // namespace baton::kv
