#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "baton/base/clock.h"
#include "baton/net/address.h"
#include "baton/net/http_message.h"
#include "baton/net/task.h"
#include "baton/net/tls.h"
#include "baton/net/wakeup.h"

namespace baton::net {

class HttpParser;
class Stream;

// One request to another server. Connections are kept alive in a pool of the calling loop.
class HttpCall {
 public:
  HttpCall(Address server, Duration connect_timeout, TlsContext tls = {});
  // Pools the connection if the response was read to its end, and closes it if not.
  ~HttpCall();

  // For the request that is yet to be sent. `value` must hold no control characters.
  void add_header(std::string_view name, std::string_view value);

  // In place of JSON. The text must outlive the call.
  void set_content_type(std::string_view type) { content_type_ = type; }

  // Sends a body, given in parts so that a large one can be shared, and returns the status.
  Task<Result<int>> send(std::string_view method, std::string_view path,
                         std::span<const std::string_view> body, TimePoint deadline);

  // The next bytes of the response's body, valid until the next call. Empty at its end. A deadline
  // that passes, here or while `send` waits for the status, leaves the connection open.
  Task<Result<std::string_view>> read_some(TimePoint deadline);
  // The same in two steps that start no task, for a stream of tokens. The first gives nothing if
  // the second must be awaited.
  Result<std::optional<std::string_view>> take_some();
  Wakeup::Awaiter wait_for_more(TimePoint deadline);
  // See AckDelay.
  void delay_acks(bool delays);
  // The rest of the body, up to 64 MiB.
  Task<Result<std::string>> read_all(TimePoint deadline);

  // Sends a small request and reads the whole response.
  Task<Result<HttpMessage>> fetch(std::string_view method, std::string_view path, std::string body,
                                  Duration timeout);

  // Whether the server can have got the request.
  bool may_have_arrived() const { return may_have_arrived_; }

  // Shows the server a client that has left, but still reads a response that was on its way.
  // Cancels if the request has not gone out whole.
  void stop_sending();
  // Makes the running operation and all later ones fail.
  void cancel();

 private:
  Task<Result<int>> exchange_heads(std::span<const std::string_view> request, TimePoint deadline);

  Address server_;
  Duration connect_timeout_;
  TlsContext tls_;
  std::shared_ptr<Stream> stream_;
  std::unique_ptr<HttpParser> response_;
  std::string_view content_type_ = kJsonType;
  std::string headers_;
  bool has_delivered_ = false;  // the parser's body, which is dropped before the next read
  bool keeps_headers_ = false;
  bool sent_ = false;  // on the present connection
  bool may_have_arrived_ = false;
  bool cancelled_ = false;
};

}  // namespace baton::net
