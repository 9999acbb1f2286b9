#pragma once

#include <memory>

#include "baton/base/error.h"
#include "baton/net/http_message.h"

#include "stream.h"

namespace baton::net {

// Reads one HTTP message from a stream. The only user of Beast.
class HttpParser {
 public:
  static std::unique_ptr<HttpParser> for_request(std::size_t max_body_bytes);
  // A response's body has no limit, since its reader takes it away piece by piece.
  static std::unique_ptr<HttpParser> for_response(bool keeps_headers);

  virtual ~HttpParser() = default;

  Task<Result<>> read_head(Stream& stream, TimePoint deadline);
  // Appends to the body, unless the message ends first.
  Task<Result<>> read_body_part(Stream& stream, TimePoint deadline);

  // The same for what has arrived. Gives false if more must come first.
  Result<bool> take_body_part(Stream& stream);

  virtual bool started() const = 0;
  virtual bool done() const = 0;
  virtual bool keep_alive() const = 0;
  // The body's size as the head gives it, or 0.
  virtual std::size_t announced_bytes() const = 0;

  HttpMessage message;

 private:
  virtual bool head_done() const = 0;
  // Consumes what it can of the stream's input.
  virtual Result<> parse(Stream& stream) = 0;
  // Adds to a request's body what has arrived behind that input.
  virtual Result<> read_in_place(Stream& stream) = 0;
  // Whether the end of the connection is a proper end of this message.
  virtual bool accept_end_of_stream() = 0;
};

std::string_view reason_phrase(int status);

}  // namespace baton::net
