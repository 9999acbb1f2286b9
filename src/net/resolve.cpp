#include "baton/net/resolve.h"

#include <array>
#include <map>
#include <memory>
#include <set>

#include <netdb.h>

namespace baton::net {

Result<std::vector<std::string>> resolve(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status = getaddrinfo(name.c_str(), nullptr, &hints, &found);
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  if (status != 0 && status != EAI_NONAME && status != EAI_NODATA)
    return fail(ErrorKind::unreachable, "{}", gai_strerror(status));

  std::map<int, std::set<std::string>> by_family;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(entry->ai_addr, entry->ai_addrlen, host.data(), host.size(), nullptr, 0,
                NI_NUMERICHOST);
    by_family[entry->ai_family].emplace(host.data());
  }
  const std::set<std::string>& hosts = by_family[by_family.contains(AF_INET) ? AF_INET : AF_INET6];
  return std::vector(hosts.begin(), hosts.end());
}

}  // namespace baton::net
