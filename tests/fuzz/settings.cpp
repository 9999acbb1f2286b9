// A YAML list, whose entries are read as each kind of setting.

#include "baton/base/yaml.h"
#include "baton/net/redis.h"

#include "fuzzer.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  for (const Yaml& node : Yaml::parse(std::string(input), "baton.yaml").items()) {
    const auto address =
        catching([&] { return value_or_throw(net::Address::parse(node.string())); });
    require(!address || net::Address::parse(address->to_string()).value() == *address,
            "an address is written as it is read");
    const auto url =
        catching([&] { return value_or_throw(net::Address::parse_url(node.string(), "http")); });
    require(!url || !url->host.empty(), "a URL has a host");
    const auto redis =
        catching([&] { return value_or_throw(net::RedisServer::parse_url(node.string())); });
    require(!redis || redis->address.port != 0, "a Redis server has a port");
    require(catching([&] { return node.duration(); }).value_or(Duration(1)) > Duration::zero(),
            "a duration is positive");
    require(catching([&] { return node.byte_size(1); }).value_or(1) >= 1, "a size is in range");
    require(catching([&] { return node.integer(0, 9); }).value_or(0) <= 9, "a number is in range");
    const auto flag = catching([&] {
      node.allow_keys({"a", "b"});
      return node.require("a").boolean();
    });
    require(flag || flag.error().message.contains("baton.yaml"), "an error names the file");
  }
}

}  // namespace baton::fuzz
