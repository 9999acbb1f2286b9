#include "baton/base/error.h"

#include <array>

namespace baton {
namespace {

struct KindInfo {
  std::string_view name;
  int http_status;
};

// In the order of ErrorKind.
constexpr std::array<KindInfo, 9> kKinds{{
    {"invalid", 400},
    {"not_found", 404},
    {"too_large", 413},
    {"cancelled", 499},
    {"unavailable", 503},
    {"unreachable", 502},
    {"upstream", 502},
    {"timeout", 504},
    {"internal", 500},
}};

}  // namespace

int http_status(ErrorKind kind) {
  return kKinds.at(std::to_underlying(kind)).http_status;
}

std::string_view to_string(ErrorKind kind) {
  return kKinds.at(std::to_underlying(kind)).name;
}

}  // namespace baton
