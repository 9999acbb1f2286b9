#include "baton/admin/routes.h"

namespace baton::admin {
namespace {

bool names_loopback(std::string_view host) {
  auto address = net::Address::parse(host);
  if (!address) address = net::Address::parse(fmt::format("{}:80", host));
  return address && address->is_loopback();
}

bool comes_from_another_site(const net::HttpMessage& request) {
  const std::string_view host = request.header("host").value_or("");
  if (const auto origin = request.header("origin"))
    return !origin->ends_with(fmt::format("://{}", host));
  // An image or a script is fetched with no origin. A link that the operator follows is harmless.
  const std::string_view site = request.header("sec-fetch-site").value_or("none");
  return site != "none" && site != "same-origin" && request.header("sec-fetch-dest") != "document";
}

}  // namespace

Result<std::optional<TenantShare>> screen(const request::Keys& keys,
                                          const net::HttpMessage& request) {
  if (comes_from_another_site(request))
    return fail(ErrorKind::forbidden, "the admin port takes no requests from other sites' pages");
  if (!keys.empty()) {
    // The status page holds no data, and asks for the key.
    const bool is_page = request.path == "/" && request::has_no_body(request);
    if (is_page) return std::nullopt;
    if (const auto owner = keys.owner_of(request); !owner) return std::unexpected(owner.error());
    return TenantShare();
  }
  // A page can have its own name resolve to loopback, and so become the same site.
  if (!names_loopback(request.header("host").value_or("localhost")))
    return fail(ErrorKind::forbidden,
                "with no admin_key_file, the Host must be a loopback address or localhost");
  const bool only_reads =
      request.method == "GET" || request.method == "HEAD" || request.path == "/explain";
  if (!only_reads)
    return fail(ErrorKind::forbidden, "with no admin_key_file, the admin port is read-only");
  return TenantShare();
}

}  // namespace baton::admin
