#include "baton/net/http_message.h"

#include <memory>

#include <curl/curl.h>

namespace baton::net {

std::optional<std::string_view> HttpMessage::header(std::string_view lower_case_name) const {
  for (const auto& [name, value] : headers) {
    if (name == lower_case_name) return value;
  }
  return std::nullopt;
}

std::string percent_decoded(std::string_view path) {
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> text(
      curl_easy_unescape(nullptr, std::string(path).c_str(), 0, &size), curl_free);
  if (!text) throw std::bad_alloc();
  return {text.get(), static_cast<std::size_t>(size)};
}

}  // namespace baton::net
