#pragma once

#include <exception>
#include <expected>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <fmt/core.h>

namespace baton {

// Whose fault a failure is. The HTTP status and the metric label both derive from it.
enum class ErrorKind {
  invalid,       // the caller's input is wrong
  unauthorized,  // the caller has no valid key
  forbidden,     // the caller may not ask for this
  not_found,     // the caller named something that does not exist
  too_slow,      // the caller took too long over its request
  too_large,     // the caller's input is past a size limit
  unsupported,   // the caller's input is packed in a way that we cannot read
  rate_limited,  // the caller has used up its own share
  cancelled,     // the caller went away
  unavailable,   // nothing can serve this now; it may work later
  unreachable,   // a peer refused or dropped the connection
  upstream,      // a peer failed or broke its protocol
  timeout,       // a peer was silent for too long
  internal,      // our own fault
};

struct Error {
  ErrorKind kind = ErrorKind::internal;
  std::string message;
  std::string param;      // the request field at fault, if there is one
  std::string code;       // a stable word that clients match on, if there is one
  int retry_after_s = 1;  // if it is `unavailable` or `rate_limited`
  // A worker's own words begin here in `message`. They may quote a prompt, so they are not logged.
  std::size_t quotation_at = std::string::npos;
};

template <class T = void>
using Result = std::expected<T, Error>;

int http_status(ErrorKind kind);
std::string_view to_string(ErrorKind kind);
// What of a request's error may be logged or kept. A complaint about a request may quote it.
std::string loggable_message(const Error& error);

Error client_has_left();
Error shutting_down();
Error error_of(const std::exception& exception);

template <class... Args>
std::unexpected<Error> fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Error{kind, fmt::format(format, std::forward<Args>(args)...)});
}

// Parsers and loaders throw this, since checking every step would bury their logic. Their entry
// points wrap the work in `catching`, and I/O paths use Result alone.
class Failure : public std::exception {
 public:
  explicit Failure(Error error) : error_(std::move(error)) {}
  const Error& error() const { return error_; }
  const char* what() const noexcept override { return error_.message.c_str(); }

 private:
  Error error_;
};

template <class... Args>
[[noreturn]] void throw_invalid(fmt::format_string<Args...> format, Args&&... args) {
  throw Failure({ErrorKind::invalid, fmt::format(format, std::forward<Args>(args)...)});
}

template <class T>
T value_or_throw(Result<T> result) {
  if (!result) throw Failure(std::move(result.error()));
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

template <class Work>
Result<std::invoke_result_t<Work>> catching(Work&& work) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Work>>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const Failure& failure) {
    return std::unexpected(failure.error());
  }
}

}  // namespace baton
