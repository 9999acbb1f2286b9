#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace baton::tokenizer {

struct ProtobufField {
  std::uint64_t number = 0;
  std::uint64_t value = 0;  // an integer, or the bits of a float
  std::string_view bytes;   // a string, or a nested message
};

// The fields of one message. Throws a Failure if it is malformed. A dozen fields of one file do not
// justify linking the protobuf library.
std::vector<ProtobufField> read_protobuf(std::string_view message);

}  // namespace baton::tokenizer
