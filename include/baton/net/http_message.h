#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace baton::net {

inline constexpr std::string_view kJsonType = "application/json";
inline constexpr std::string_view kEventStreamType = "text/event-stream";

// A request or a response, as received.
struct HttpMessage {
  std::string method;                                        // of a request
  std::string path;                                          // of a request, without its query
  int status = 0;                                            // of a response
  int version = 11;                                          // 10 or 11
  std::vector<std::pair<std::string, std::string>> headers;  // names in lower case
  std::string body;

  std::optional<std::string_view> header(std::string_view lower_case_name) const;
};

// A path with each %XX turned into its byte.
std::string percent_decoded(std::string_view path);

}  // namespace baton::net
