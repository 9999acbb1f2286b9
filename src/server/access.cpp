#include "access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>

#include "baton/base/text.h"

namespace baton::server {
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

std::unexpected<Error> no_valid_key() {
  return std::unexpected(
      Error{.kind = ErrorKind::unauthorized,
            .message = "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'",
            .code = "invalid_api_key"});
}

// A caller with no key must not take up bytes in flight.
bool has_no_body(const net::HttpMessage& request) {
  return request.header("content-length").value_or("0") == "0" &&
         !request.header("transfer-encoding");
}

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

Tenant::Tenant(TenantEntry entry, const Tenant* earlier)
    : settings(std::move(entry)),
      running(earlier != nullptr ? Allowance({settings.concurrency}, earlier->running)
                                 : Allowance(FairLimit{settings.concurrency})) {
  if (const auto limit = settings.tokens_per_minute)
    tokens.emplace(*limit, static_cast<double>(*limit) / 60);
}

Access::Access(const Config& config, const Access* earlier) {
  for (TenantEntry entry : config.tenants) {
    const std::vector<std::string> keys = std::exchange(entry.keys, {});
    total_weight_ += entry.weight;
    std::shared_ptr<Tenant>& tenant = tenants_[entry.name];
    if (earlier != nullptr && earlier->tenants_.contains(entry.name))
      tenant = earlier->tenants_.at(entry.name);
    if (!tenant || tenant->settings != entry)
      tenant = std::make_shared<Tenant>(std::move(entry), tenant.get());
    for (const std::string& key : keys) client_keys_.push_back({digest_of(key), tenant.get()});
  }
  for (const std::string& key : config.admin_keys) admin_keys_.push_back({digest_of(key), nullptr});
}

// Digests are all of one length, and each is compared in full, so the time taken tells nothing.
const Access::Key* Access::match(const std::vector<Key>& keys, const net::HttpMessage& request) {
  const Key* found = nullptr;
  // Anthropic's clients send the first, and may send an unrelated token beside it.
  for (const std::string_view given :
       {request.header("x-api-key").value_or(""), bearer_token(request)}) {
    if (given.empty()) continue;
    const auto digest = digest_of(given);
    for (const Key& key : keys) {
      if (CRYPTO_memcmp(digest.data(), key.digest.data(), digest.size()) == 0) found = &key;
    }
  }
  return found;
}

Result<Tenant*> Access::identify(const net::HttpMessage& request) {
  if (tenants_.empty()) return &anyone_;
  const Key* key = match(client_keys_, request);
  if (key == nullptr) return no_valid_key();
  return key->tenant;
}

Tenant& Access::find(std::optional<std::string_view> name) {
  if (!name) return anyone_;
  if (const auto found = tenants_.find(*name); found != tenants_.end()) return *found->second;
  throw Failure(
      {ErrorKind::not_found, fmt::format("there is no tenant '{}'", excerpt(*name)), "tenant"});
}

// The id follows from the name, so that a reload leaves a tenant its place in every line.
TenantShare Access::share_of(const Tenant& tenant) const {
  if (&tenant == &anyone_) return {};
  const TenantEntry& settings = tenant.settings;
  return {std::hash<std::string>()(settings.name), settings.weight,
          settings.weight / total_weight_};
}

Result<std::optional<TenantShare>> Access::screen_client(const net::HttpMessage& request) {
  const bool is_probe =
      (request.path == "/health" || request.path == "/ready") && has_no_body(request);
  if (is_probe) return std::nullopt;
  const Result<Tenant*> tenant = identify(request);
  if (!tenant) return no_valid_key();
  return share_of(**tenant);
}

Result<std::optional<TenantShare>> Access::screen_admin(const net::HttpMessage& request) const {
  if (comes_from_another_site(request))
    return fail(ErrorKind::forbidden, "the admin port takes no requests from other sites' pages");
  if (!admin_keys_.empty()) {
    // The status page holds no data, and asks for the key.
    const bool is_page = request.path == "/" && has_no_body(request);
    if (is_page) return std::nullopt;
    if (match(admin_keys_, request) == nullptr) return no_valid_key();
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

}  // namespace baton::server
