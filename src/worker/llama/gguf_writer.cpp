#include "llama/gguf_writer.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "baton/base/file.h"
#include "baton/base/text.h"

namespace baton::worker::llama {
namespace {

constexpr std::uint32_t kVersion = 3;
constexpr std::size_t kAlignment = 32;
constexpr std::uint32_t kSettingUint32 = 4;
constexpr std::uint32_t kSettingFloat32 = 6;
constexpr std::uint32_t kSettingString = 8;
constexpr std::uint32_t kTensorFloat32 = 0;
constexpr std::uint32_t kTensorQ8 = 8;

// A block of Q8_0 is a scale, and a signed byte for each value.
constexpr std::size_t kBlockValues = 32;
constexpr std::size_t kBlockBytes = sizeof(_Float16) + kBlockValues;

template <class Number>
void put(std::string& out, Number number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_text(std::string& out, std::string_view text) {
  put<std::uint64_t>(out, text.size());
  out += text;
}

std::string to_q8(std::span<const float> values) {
  std::string blocks;
  blocks.reserve(values.size() / kBlockValues * kBlockBytes);
  for (std::size_t at = 0; at < values.size(); at += kBlockValues) {
    const auto block = values.subspan(at, kBlockValues);
    float largest = 0;
    for (const float value : block) largest = std::max(largest, std::abs(value));
    const float scale = largest / 127;
    put(blocks, static_cast<_Float16>(scale));
    for (const float value : block)
      blocks += static_cast<char>(scale > 0 ? std::lround(value / scale) : 0);
  }
  return blocks;
}

std::size_t padding_after(std::size_t bytes) {
  return (kAlignment - bytes % kAlignment) % kAlignment;
}

bool write_aligned(AtomicFile& file, std::string_view bytes) {
  return file.write(bytes) && file.write(std::string(padding_after(bytes.size()), '\0'));
}

}  // namespace

void GgufWriter::begin_setting(std::string_view key, std::uint32_t type) {
  put_text(settings_, key);
  put(settings_, type);
  ++setting_count_;
}

void GgufWriter::set_integer(std::string_view key, std::uint32_t value) {
  begin_setting(key, kSettingUint32);
  put(settings_, value);
}

void GgufWriter::set_real(std::string_view key, double value) {
  begin_setting(key, kSettingFloat32);
  put(settings_, static_cast<float>(value));
}

void GgufWriter::set_text(std::string_view key, std::string_view value) {
  begin_setting(key, kSettingString);
  put_text(settings_, value);
}

void GgufWriter::add_tensor(std::string_view name, const std::vector<std::size_t>& shape,
                            std::function<std::vector<float>()> values) {
  put_text(tensor_table_, name);
  put<std::uint32_t>(tensor_table_, shape.size());
  std::size_t count = 1;
  for (const std::size_t size : shape | std::views::reverse) {
    put<std::uint64_t>(tensor_table_, size);
    count *= size;
  }
  const bool is_quantized = quantize_ && shape.size() == 2 && shape[1] % kBlockValues == 0;
  const std::size_t bytes =
      is_quantized ? count / kBlockValues * kBlockBytes : count * sizeof(float);
  put(tensor_table_, is_quantized ? kTensorQ8 : kTensorFloat32);
  put(tensor_table_, data_bytes_);
  data_bytes_ += bytes + padding_after(bytes);
  tensors_.push_back({std::move(values), is_quantized});
}

void GgufWriter::write(const std::filesystem::path& path) const {
  std::string head = "GGUF";
  put(head, kVersion);
  put<std::uint64_t>(head, tensors_.size());
  put(head, setting_count_);

  AtomicFile file(path);
  write_aligned(file, head + settings_ + tensor_table_);
  for (const Tensor& tensor : tensors_) {
    const std::vector<float> values = tensor.values();
    if (!write_aligned(file, tensor.is_quantized ? to_q8(values) : bytes_of<float>(values))) break;
  }
  value_or_throw(file.commit());
}

}  // namespace baton::worker::llama
