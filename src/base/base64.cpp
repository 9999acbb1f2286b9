#include "baton/base/base64.h"

#include <algorithm>
#include <utility>

#include <openssl/evp.h>

#include "baton/base/text.h"

namespace baton {
namespace {

// `convert` is one of OpenSSL's two, and `room` has space for its result and a NUL.
int convert_base64(decltype(&EVP_EncodeBlock) convert, std::string_view from, std::string& room) {
  return convert(reinterpret_cast<unsigned char*>(room.data()),
                 reinterpret_cast<const unsigned char*>(from.data()),
                 static_cast<int>(from.size()));
}

}  // namespace

std::string encode_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(convert_base64(EVP_EncodeBlock, bytes, text));
  return text;
}

std::optional<std::string> decode_base64(std::string_view text) {
  text = trimmed(text);
  std::string bytes(text.size() / 4 * 3 + 3, '\0');
  const int padded_size = convert_base64(EVP_DecodeBlock, text, bytes);
  const std::string_view padding = text.substr(std::min(text.find('='), text.size()));
  if (std::cmp_not_equal(padded_size * 4L, text.size() * 3) ||
      !std::string_view("==").starts_with(padding))
    return std::nullopt;
  bytes.resize(padded_size - padding.size());
  return bytes;
}

}  // namespace baton
