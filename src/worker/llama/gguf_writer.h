#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace baton::worker::llama {

// Writes a GGUF file of 32-bit float tensors, with only one of them in memory at a time. ggml's own
// writer wants them all at once.
class GgufWriter {
 public:
  void set_integer(std::string_view key, std::uint32_t value);
  void set_real(std::string_view key, double value);
  void set_text(std::string_view key, std::string_view value);

  // `shape` is outermost first. `values` is called while the file is written.
  void add_tensor(std::string_view name, const std::vector<std::size_t>& shape,
                  std::function<std::vector<float>()> values);

  // Throws a Failure.
  void write(const std::filesystem::path& path) const;

 private:
  void begin_setting(std::string_view key, std::uint32_t type);

  std::string settings_;
  std::uint64_t setting_count_ = 0;
  std::string tensor_table_;
  std::uint64_t data_bytes_ = 0;
  std::vector<std::function<std::vector<float>()>> tensors_;
};

}  // namespace baton::worker::llama
