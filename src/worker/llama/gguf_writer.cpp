#include "llama/gguf_writer.h"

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

template <class Number>
void put(std::string& out, Number number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_text(std::string& out, std::string_view text) {
  put<std::uint64_t>(out, text.size());
  out += text;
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
  std::size_t bytes = sizeof(float);
  for (const std::size_t size : shape | std::views::reverse) {
    put<std::uint64_t>(tensor_table_, size);
    bytes *= size;
  }
  put(tensor_table_, kTensorFloat32);
  put(tensor_table_, data_bytes_);
  data_bytes_ += bytes + padding_after(bytes);
  tensors_.push_back(std::move(values));
}

void GgufWriter::write(const std::filesystem::path& path) const {
  std::string head = "GGUF";
  put(head, kVersion);
  put<std::uint64_t>(head, tensors_.size());
  put(head, setting_count_);

  AtomicFile file(path);
  write_aligned(file, head + settings_ + tensor_table_);
  for (const auto& values : tensors_) {
    if (!write_aligned(file, bytes_of<float>(values()))) break;
  }
  value_or_throw(file.commit());
}

}  // namespace baton::worker::llama
