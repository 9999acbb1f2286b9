#include "baton/net/resolve.h"

#include <map>
#include <set>

#include "socket.h"

namespace baton::net {

Result<std::vector<std::string>> resolve(const std::string& name) {
  const auto found = find_endpoints({name}, 0);
  if (!found && found.error().kind != ErrorKind::not_found) return std::unexpected(found.error());

  std::map<int, std::set<std::string>> by_family;
  for (const Endpoint& endpoint : found.value_or(std::vector<Endpoint>()))
    by_family[endpoint.storage.ss_family].insert(endpoint.to_address().host);
  const std::set<std::string>& hosts = by_family[by_family.contains(AF_INET) ? AF_INET : AF_INET6];
  return std::vector(hosts.begin(), hosts.end());
}

}  // namespace baton::net
