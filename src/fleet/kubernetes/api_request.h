#pragma once

#include <string>
#include <string_view>

#include "baton/base/clock.h"

namespace baton::fleet::kubernetes {

// How long the server is asked to keep a watch open.
inline constexpr auto kWatchTime = std::chrono::seconds(60);

// A GET to the API server, within one namespace.
struct ApiRequest {
  enum class Kind { get_pool, list_pods, watch_pods };

  Kind kind = Kind::list_pods;
  std::string subject;  // the pool's name, or the pods' selector
  std::string cursor;   // the token of a list's next page, or the version that a watch starts at

  std::string path(std::string_view name_space) const;
};

// Why a request has not worked.
struct Refusal {
  int status = 0;  // 0 if the server gave none
  std::string reason;
  Duration retry_after{};
};

// `body` is the server's Status object, if it sent one. A 403 names the rule that would grant it.
Refusal read_refusal(const ApiRequest& request, std::string_view name_space, int status,
                     std::string_view body);
// For the Status object in a watch's ERROR event.
Refusal read_error_event(const ApiRequest& request, std::string_view name_space,
                         std::string_view object);

}  // namespace baton::fleet::kubernetes
