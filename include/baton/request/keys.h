#pragma once

#include <array>
#include <span>
#include <vector>

#include "baton/base/error.h"
#include "baton/net/http_message.h"

namespace baton::request {

// API keys, each with the name of its owner.
class Keys {
 public:
  void add(std::span<const std::string> keys, const std::string& owner = "");
  bool empty() const { return keys_.empty(); }
  // The owner of the key that a request shows.
  Result<std::string_view> owner_of(const net::HttpMessage& request) const;

 private:
  std::vector<std::pair<std::array<unsigned char, 32>, std::string>> keys_;
};

// What needs no key must not take up bytes in flight.
bool has_no_body(const net::HttpMessage& request);

}  // namespace baton::request
