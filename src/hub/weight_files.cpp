#include "baton/hub/weight_files.h"

#include <set>

#include "baton/base/json_fields.h"

namespace baton::hub {

std::vector<std::string> weight_files(const std::filesystem::path& model_dir) {
  std::set<std::string> names;
  read_json_file_if_present(model_dir / kShardIndexFile, [&](const JsonFields& index) {
    for (const auto& [tensor, file] : index["weight_map"].members()) {
      // The index is someone else's file, and must not steer a download out of its folder.
      const std::string_view name = file.string().value_or("");
      if (!name.ends_with(".safetensors") || name.contains('/')) {
        index.reject("weight_map", "must name .safetensors files in the model's own folder");
      }
      names.emplace(name);
    }
  });
  if (names.empty()) names.emplace("model.safetensors");
  return {names.begin(), names.end()};
}

}  // namespace baton::hub
