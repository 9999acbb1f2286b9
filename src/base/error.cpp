#include "baton/base/error.h"

#include <array>

#include "baton/base/budget.h"
#include "baton/base/low_memory.h"

namespace baton {
namespace {

struct KindInfo {
  std::string_view name;
  int http_status;
};

// In the order of ErrorKind.
constexpr std::array<KindInfo, 14> kKinds{{
    {"invalid", 400},
    {"unauthorized", 401},
    {"forbidden", 403},
    {"not_found", 404},
    {"too_slow", 408},
    {"too_large", 413},
    {"unsupported", 415},
    {"rate_limited", 429},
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

Error shutting_down() {
  return {ErrorKind::unavailable, "the server is shutting down"};
}

Error client_has_left() {
  // Destructors ask for it.
  const WaitForMemory wait;
  return {ErrorKind::cancelled, "the client closed the connection"};
}

Error error_of(const std::exception& exception) {
  const WaitForMemory wait;
  if (const auto* failure = dynamic_cast<const Failure*>(&exception)) return failure->error();
  if (const auto* over = dynamic_cast<const OverBudget*>(&exception)) return over->error();
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr)
    return {ErrorKind::unavailable, "the server is out of memory"};
  return {ErrorKind::internal, fmt::format("internal error: {}", exception.what())};
}

std::string loggable_message(const Error& error) {
  if (http_status(error.kind) < 500) return "";
  if (error.quotation_at == std::string::npos) return error.message;
  return error.message.substr(0, error.quotation_at) + "it gave an error of its own; see its log";
}

}  // namespace baton
