#include "baton/net/address.h"

#include <algorithm>
#include <cctype>

#include <arpa/inet.h>

#include "baton/base/text.h"

namespace baton::net {

Result<Address> Address::parse(std::string_view text) {
  const auto invalid = [text] {
    return fail(ErrorKind::invalid, "expected HOST:PORT with a port up to 65535, found '{}'",
                excerpt(text));
  };
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return invalid();

  const auto port = parse_whole<std::uint16_t>(text.substr(colon + 1));
  if (!port) return invalid();
  Address address{.port = *port};

  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto allowed = [bracketed](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
  };
  if (host.empty() || !std::ranges::all_of(host, allowed)) return invalid();
  address.host = host;
  return address;
}

Result<Address> Address::parse_url(std::string_view text, std::string_view scheme) {
  const std::string prefix = fmt::format("{}://", scheme);
  std::string_view rest = text;
  if (rest.starts_with(prefix)) rest.remove_prefix(prefix.size());
  if (rest.ends_with('/')) rest.remove_suffix(1);

  auto address = parse(rest);
  if (!address && scheme.starts_with("http") && text.starts_with(prefix)) {
    address = parse(fmt::format("{}:{}", rest, scheme == "http" ? 80 : 443));
  }
  if (!address || address->port == 0) {
    return fail(ErrorKind::invalid, "expected {}HOST:PORT with no path, found '{}'", prefix,
                excerpt(text));
  }
  return address;
}

bool Address::is_loopback() const {
  in_addr ipv4{};
  return host == "localhost" || host == "::1" ||
         (inet_pton(AF_INET, host.c_str(), &ipv4) == 1 && host.starts_with("127."));
}

std::string Address::to_string() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

std::string Address::to_url(std::string_view scheme) const {
  return fmt::format("{}://{}", scheme, to_string());
}

}  // namespace baton::net
