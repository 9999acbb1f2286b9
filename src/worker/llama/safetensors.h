#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace baton::worker::llama {

// Where a tensor lies in a .safetensors file.
struct StoredTensor {
  std::filesystem::path file;
  std::string type;                // F32, F16 or BF16
  std::vector<std::size_t> shape;  // outermost first
  std::size_t offset = 0;
  std::size_t bytes = 0;

  std::vector<float> read() const;
};

// A model's tensors by name. These throw a Failure that names the file at fault.
std::map<std::string, StoredTensor> list_tensors(const std::filesystem::path& model_dir);

}  // namespace baton::worker::llama
