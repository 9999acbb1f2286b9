#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace baton::worker::llama {

// Writes a GGUF file with only one of its tensors in memory at a time. ggml's own writer wants them
// all at once.
class GgufWriter {
 public:
  // Tensors are 32-bit floats. With `quantize`, matrices are Q8_0 where their width allows it.
  explicit GgufWriter(bool quantize = false) : quantize_(quantize) {}

  void set_integer(std::string_view key, std::uint32_t value);
  void set_real(std::string_view key, double value);
  void set_text(std::string_view key, std::string_view value);

  // `shape` is outermost first. `values` is called while the file is written.
  void add_tensor(std::string_view name, const std::vector<std::size_t>& shape,
                  std::function<std::vector<float>()> values);

  // Throws a Failure.
  void write(const std::filesystem::path& path) const;

 private:
  struct Tensor {
    std::function<std::vector<float>()> values;
    bool is_quantized;
  };

  void begin_setting(std::string_view key, std::uint32_t type);

  bool quantize_;
  std::string settings_;
  std::uint64_t setting_count_ = 0;
  std::string tensor_table_;
  std::uint64_t data_bytes_ = 0;
  std::vector<Tensor> tensors_;
};

}  // namespace baton::worker::llama
