#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "baton/base/allowance.h"
#include "baton/base/clock.h"
#include "baton/base/error.h"
#include "baton/net/http_message.h"
#include "baton/net/task.h"

namespace baton::net {

class HttpParser;
class Stream;

struct HttpLimits {
  std::size_t max_body_bytes = 64 << 20;
  // Of all bodies and replies together, each until the end of its response.
  std::size_t max_bytes_in_flight = std::size_t{4} << 30;
  std::size_t max_connections = SIZE_MAX;
  // Longer than clients keep their pooled connections, so that they are the ones to close.
  Duration idle_timeout = std::chrono::minutes(10);
  // For the whole head of a request, for each part of its body, and for each write.
  Duration stall_timeout = std::chrono::seconds(60);

  bool operator==(const HttpLimits&) const = default;
};

// Follows one exchange, from when its head has been read or has failed.
class HttpObserver {
 public:
  virtual ~HttpObserver() = default;

  // `status` is 0 if no response was begun. `error` is what `respond_error` was given.
  virtual void on_end(int status, const std::optional<Error>& error) = 0;
};

// One request to our server and the response to it, whole or streamed.
class HttpExchange {
 public:
  HttpExchange(Stream& stream, const HttpLimits& limits, Allowance& bytes_in_flight);
  ~HttpExchange();

  // Calls back if the client leaves while the guard lives, or at once if it has left already.
  class DisconnectGuard {
   public:
    DisconnectGuard(HttpExchange& exchange, std::function<void()> on_disconnect);
    DisconnectGuard(const DisconnectGuard&) = delete;
    DisconnectGuard& operator=(const DisconnectGuard&) = delete;
    ~DisconnectGuard();

   private:
    Stream& stream_;
  };

  void set_observer(std::unique_ptr<HttpObserver> observer) { observer_ = std::move(observer); }
  HttpObserver* observer() const { return observer_.get(); }

  Task<Result<>> receive_head();
  Task<Result<>> receive_body(const TenantShare& tenant);
  // Undoes the body's Content-Encoding, within the same limits. It is not for an event loop.
  Result<> unpack_body();
  // Counts that many bytes beside the body as in flight, until the response ends.
  Result<> hold_bytes(std::size_t bytes);
  bool is_received() const { return is_received_; }
  // While it waits for more of the body: since when that has paused, or been too slow.
  std::optional<TimePoint> stalled_since() const { return stalled_since_; }
  HttpMessage& request() { return request_; }
  // As it was received or unpacked, even once a handler has taken it.
  std::size_t body_bytes() const { return body_bytes_; }

  // `value` must hold no control characters.
  void add_header(std::string_view name, std::string_view value);

  Task<Result<>> respond(int status, std::string_view content_type, std::string body);
  // With the status and the headers that go with `error`.
  Task<Result<>> respond_error(const Error& error, std::string json);

  // The first call begins a 200 response of server-sent events, and `last` ends it.
  Task<Result<>> send_events(std::string_view events, bool last);

  // The same for events within a stream, if that needs no wait.
  bool try_to_queue_events(std::string_view events);

  bool response_begun() const { return progress_ != Progress::none; }
  // Whether the connection can carry another request.
  bool reusable() const;

 private:
  enum class Progress { none, begun, complete };

  Result<> hold_body(std::size_t bytes);
  Result<> note_received(Result<> status);
  std::string head(int status, std::string_view content_type, std::string_view framing);

  Stream& stream_;
  const HttpLimits& limits_;
  Allowance& bytes_in_flight_;
  std::optional<Allowance::Hold> held_bytes_;
  std::size_t body_bytes_ = 0;
  std::unique_ptr<HttpParser> parser_;  // until the request is whole
  std::optional<TimePoint> stalled_since_;
  HttpMessage request_;
  std::string extra_headers_;
  bool is_received_ = false;
  bool keep_alive_ = false;
  Progress progress_ = Progress::none;
  int status_ = 0;
  std::optional<Error> error_;
  std::unique_ptr<HttpObserver> observer_;
};

}  // namespace baton::net
