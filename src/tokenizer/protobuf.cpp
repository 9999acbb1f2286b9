#include "protobuf.h"

#include <cstring>

#include "baton/base/error.h"

namespace baton::tokenizer {
namespace {

// The wire types.
constexpr std::uint64_t kVarint = 0;
constexpr std::uint64_t kFixed64 = 1;
constexpr std::uint64_t kWithLength = 2;
constexpr std::uint64_t kFixed32 = 5;

std::string_view take_bytes(std::string_view& rest, std::uint64_t count) {
  if (count > rest.size()) throw_invalid("it is cut short");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

std::uint64_t take_varint(std::string_view& rest) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(take_bytes(rest, 1)[0]);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw_invalid("it is damaged: a number has more than 64 bits");
}

}  // namespace

std::vector<ProtobufField> read_protobuf(std::string_view message) {
  std::vector<ProtobufField> fields;
  while (!message.empty()) {
    const std::uint64_t tag = take_varint(message);
    const std::uint64_t type = tag & 7;
    ProtobufField& field = fields.emplace_back(tag >> 3);
    if (type == kVarint) {
      field.value = take_varint(message);
    } else if (type == kWithLength) {
      const std::uint64_t length = take_varint(message);
      field.bytes = take_bytes(message, length);
    } else if (type == kFixed32 || type == kFixed64) {
      const std::string_view bytes = take_bytes(message, type == kFixed32 ? 4 : 8);
      std::memcpy(&field.value, bytes.data(), bytes.size());
    } else {
      throw_invalid("it is damaged: a field has the unknown wire type {}", type);
    }
  }
  return fields;
}

}  // namespace baton::tokenizer
