#include "llama/safetensors.h"

#include <bit>
#include <cstring>
#include <fstream>

#include "baton/base/file.h"
#include "baton/base/json_fields.h"
#include "baton/hub/weight_files.h"

namespace baton::worker::llama {
namespace {

namespace fs = std::filesystem;

std::string read_range(const fs::path& path, std::size_t offset, std::size_t bytes) {
  std::error_code error;
  const std::size_t size = fs::file_size(path, error);
  if (error) throw_invalid("cannot read {}: {}", path.string(), error.message());
  if (offset > size || bytes > size - offset) {
    throw_invalid("{} is cut short or is not a safetensors file (a Git LFS pointer, perhaps)",
                  path.string());
  }
  std::string content(bytes, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(static_cast<std::streamoff>(offset)).read(content.data(), std::ssize(content))) {
    throw_invalid("cannot read {}: {}", path.string(), std::strerror(errno));
  }
  return content;
}

float from_bf16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

// Moving the bits into place and scaling by 2^112 corrects the exponent, subnormals included.
float from_f16(std::uint16_t bits) {
  const float magnitude = std::bit_cast<float>(std::uint32_t{bits & 0x7fffU} << 13) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

StoredTensor read_entry(const JsonFields& entry, const fs::path& path, std::size_t data_start) {
  StoredTensor tensor{.file = path, .type = std::string(entry.required_string("dtype"))};
  if (tensor.type != "F32" && tensor.type != "F16" && tensor.type != "BF16") {
    entry.reject("dtype", fmt::format("is {}; only F32, F16 and BF16 are converted", tensor.type));
  }
  tensor.bytes = tensor.type == "F32" ? 4 : 2;
  for (const Json& size : entry.array("shape")) {
    tensor.shape.push_back(size.unsigned_integer().value_or(0));
    tensor.bytes *= tensor.shape.back();
  }
  const std::vector<Json> range = entry.array("data_offsets");
  const auto bound = [&](std::size_t i) { return range[i].unsigned_integer().value_or(0); };
  if (range.size() != 2 || tensor.bytes == 0 || bound(1) - bound(0) != tensor.bytes) {
    entry.reject("data_offsets", "do not match the shape");
  }
  tensor.offset = data_start + bound(0);
  return tensor;
}

void add_tensors(const fs::path& path, std::map<std::string, StoredTensor>& tensors) {
  std::uint64_t header_bytes = 0;
  read_range(path, 0, sizeof header_bytes)
      .copy(reinterpret_cast<char*>(&header_bytes), sizeof header_bytes);
  const std::string header = read_range(path, sizeof header_bytes, header_bytes);
  naming_file(path, [&] {
    JsonParser parser;
    for (const auto& [name, entry] : value_or_throw(parser.parse(header)).members()) {
      if (name == "__metadata__") continue;
      tensors.emplace(
          name, read_entry(JsonFields(entry, name), path, sizeof header_bytes + header_bytes));
    }
  });
}

}  // namespace

std::vector<float> StoredTensor::read() const {
  const std::string content = read_range(file, offset, bytes);
  if (type == "F32") {
    std::vector<float> values(bytes / sizeof(float));
    std::memcpy(values.data(), content.data(), bytes);
    return values;
  }
  const auto widen = type == "F16" ? from_f16 : from_bf16;
  std::vector<float> values(bytes / sizeof(std::uint16_t));
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, &content[i * sizeof bits], sizeof bits);
    values[i] = widen(bits);
  }
  return values;
}

std::map<std::string, StoredTensor> list_tensors(const fs::path& model_dir) {
  std::map<std::string, StoredTensor> tensors;
  for (const std::string& name : hub::weight_files(model_dir))
    add_tensors(model_dir / name, tensors);
  return tensors;
}

}  // namespace baton::worker::llama
