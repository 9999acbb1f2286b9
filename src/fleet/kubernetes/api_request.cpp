#include "api_request.h"

#include <algorithm>
#include <cctype>

#include "baton/base/json.h"
#include "baton/base/text.h"

namespace baton::fleet::kubernetes {
namespace {

constexpr std::string_view kPoolGroup = "inference.networking.k8s.io";

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    const bool is_plain = std::isalnum(byte) != 0 || std::string_view("-._~").contains(character);
    encoded += is_plain ? std::string(1, character) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

std::string rule_that_grants(const ApiRequest& request) {
  if (request.kind != ApiRequest::Kind::get_pool)
    return R"({apiGroups: [""], resources: ["pods"], verbs: ["list", "watch"]})";
  return fmt::format(R"({{apiGroups: ["{}"], resources: ["inferencepools"], verbs: ["get"]}})",
                     kPoolGroup);
}

}  // namespace

std::string ApiRequest::path(std::string_view name_space) const {
  const std::string scope = "namespaces/" + percent_encoded(name_space);
  if (kind == Kind::get_pool)
    return fmt::format("/apis/{}/v1/{}/inferencepools/{}", kPoolGroup, scope,
                       percent_encoded(subject));
  const std::string pods =
      fmt::format("/api/v1/{}/pods?labelSelector={}", scope, percent_encoded(subject));
  if (kind == Kind::list_pods)
    return pods + "&limit=500" + (cursor.empty() ? "" : "&continue=" + percent_encoded(cursor));
  return fmt::format("{}&watch=1&resourceVersion={}&allowWatchBookmarks=true&timeoutSeconds={}",
                     pods, percent_encoded(cursor), kWatchTime.count());
}

Refusal read_refusal(const ApiRequest& request, std::string_view name_space, int status,
                     std::string_view body) {
  JsonParser parser;
  const Json object = parser.parse(body).value_or(Json());
  std::string reason =
      fmt::format("the API server answered with status {} ({})", status,
                  excerpt(trimmed(object["message"].string().value_or(body)), 400));
  if (status == 401) reason += "; it does not accept baton's token or certificate";
  if (status == 403) {
    reason += fmt::format("; bind baton's account to a Role in the namespace {} with the rule {}",
                          name_space, rule_that_grants(request));
  }
  if (status == 404 && request.kind == ApiRequest::Kind::get_pool) {
    reason += fmt::format("; the namespace {} has no such InferencePool of {}/v1", name_space,
                          kPoolGroup);
  }
  const std::int64_t seconds =
      object["details"]["retryAfterSeconds"].integer().value_or(status == 429 ? 1 : 0);
  return {status, std::move(reason),
          std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, 60))};
}

Refusal read_error_event(const ApiRequest& request, std::string_view name_space,
                         std::string_view object) {
  JsonParser parser;
  const std::int64_t code = parser.parse(object).value_or(Json())["code"].integer().value_or(0);
  return read_refusal(request, name_space, code >= 400 && code < 600 ? static_cast<int>(code) : 500,
                      object);
}

}  // namespace baton::fleet::kubernetes
