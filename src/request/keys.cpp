#include "baton/request/keys.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>

#include "baton/base/text.h"

namespace baton::request {
namespace {

std::array<unsigned char, SHA256_DIGEST_LENGTH> digest_of(std::string_view key) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return digest;
}

std::string_view bearer_token(const net::HttpMessage& request) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string header(request.header("authorization").value_or(""));
  if (strncasecmp(header.c_str(), "Bearer ", kScheme.size()) != 0) return "";
  return trimmed(request.header("authorization")->substr(kScheme.size()));
}

}  // namespace

void Keys::add(std::span<const std::string> keys, const std::string& owner) {
  for (const std::string& key : keys) keys_.emplace_back(digest_of(key), owner);
}

// Digests are all of one length, and each is compared in full, so the time taken tells nothing.
Result<std::string_view> Keys::owner_of(const net::HttpMessage& request) const {
  const std::string* found = nullptr;
  // Anthropic's clients send the first, and may send an unrelated token beside it.
  for (const std::string_view given :
       {request.header("x-api-key").value_or(""), bearer_token(request)}) {
    if (given.empty()) continue;
    const auto digest = digest_of(given);
    for (const auto& [key, owner] : keys_) {
      if (CRYPTO_memcmp(digest.data(), key.data(), digest.size()) == 0) found = &owner;
    }
  }
  if (found != nullptr) return *found;
  return std::unexpected(
      Error{.kind = ErrorKind::unauthorized,
            .message = "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'",
            .code = "invalid_api_key"});
}

bool has_no_body(const net::HttpMessage& request) {
  return request.header("content-length").value_or("0") == "0" &&
         !request.header("transfer-encoding");
}

}  // namespace baton::request
