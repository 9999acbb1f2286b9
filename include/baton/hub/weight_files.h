#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace baton::hub {

inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

// The names of a model's safetensors files: those in its shard index, or else the single one.
// Throws a Failure if the index is malformed.
std::vector<std::string> weight_files(const std::filesystem::path& model_dir);

}  // namespace baton::hub
