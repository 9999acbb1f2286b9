#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "baton/base/error.h"

namespace baton::net {

struct Address {
  std::string host;  // a name or an IP address, without brackets
  std::uint16_t port = 0;

  // "host:port" or "[::1]:port".
  static Result<Address> parse(std::string_view text);
  // "SCHEME://host:port". The scheme may be left out and a slash may follow. For http and https
  // the port has its default.
  static Result<Address> parse_url(std::string_view text, std::string_view scheme);

  bool is_loopback() const;
  std::string to_string() const;
  std::string to_url(std::string_view scheme) const;

  auto operator<=>(const Address&) const = default;
};

}  // namespace baton::net
