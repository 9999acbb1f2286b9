#include "http_parser.h"

#include <algorithm>
#include <cctype>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/version.hpp>

#include "baton/base/json.h"
#include "baton/base/working_set.h"

namespace baton::net {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using BeastText = boost::beast::string_view;

constexpr std::uint32_t kMaxHeadBytes = 65536;
constexpr std::size_t kGrowth = 8;
// Other connections get their turn after this much.
constexpr std::size_t kMostBytesAtOnce = 256 << 10;

// Beast's parser with callbacks that fill an HttpMessage.
template <bool is_request>
class MessageBuilder final : public http::basic_parser<is_request> {
 public:
  MessageBuilder(HttpMessage& message, bool keeps_headers)
      : message_(message), keeps_headers_(keeps_headers) {}

  // Reads a request's body straight into its place, as far as it has arrived.
  void read_in_place(Stream& stream, error_code& error) {
    if (!is_request || !this->is_header_done() || this->is_done() || this->chunked()) return;
    std::string& body = message_.body;
    const std::size_t had = body.size();
    const std::size_t wanted =
        std::min<std::size_t>(this->content_length().value_or(had) - had, kMostBytesAtOnce);
    if (had + wanted > body.capacity()) make_room(had + std::min(wanted, stream.unread_bytes()));
    const std::size_t room = std::min(wanted, body.capacity() - had);
    if (room == 0) return;
    body.resize_and_overwrite(had + room, [&](char* bytes, std::size_t /*size*/) {
      return had + stream.read_into({bytes + had, room});
    });
    if (body.size() == had) return;
    is_in_place_ = true;
    this->put(boost::asio::const_buffer(body.data() + had, body.size() - had), error);
    is_in_place_ = false;
  }

 private:
  void on_request_impl(http::verb, BeastText method, BeastText target, int version,
                       error_code&) override {
    message_.method = method;
    message_.path = target.substr(0, target.find('?'));
    message_.version = version;
  }

  void on_response_impl(int status, BeastText, int version, error_code&) override {
    message_.status = status;
    message_.version = version;
  }

  void on_field_impl(http::field, BeastText name, BeastText value, error_code&) override {
    if (!keeps_headers_) return;
    if (message_.headers.empty()) message_.headers.reserve(8);
    std::string lower_name(name);
    for (char& c : lower_name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    message_.headers.emplace_back(std::move(lower_name), value);
  }

#if BOOST_VERSION >= 109000
  // An older Beast reports these as ordinary fields.
  void on_trailer_field_impl(http::field field, BeastText name, BeastText value,
                             error_code& error) override {
    on_field_impl(field, name, value, error);
  }
#endif

  void on_header_impl(error_code& error) override {
    // Beast before 1.92 would read the body of such a request as the next request.
    if (is_request && message_.header("transfer-encoding") && !this->chunked()) {
      error = http::error::bad_transfer_encoding;
    }
  }

  // A string would double past the announced size. That size alone is not to be trusted.
  void make_room(std::size_t arrived_bytes) {
    std::string& body = message_.body;
    if (arrived_bytes <= body.capacity()) return;
    std::string larger;
    larger.reserve(JsonParser::kPadding + std::min<std::size_t>(this->content_length().value_or(0),
                                                                kGrowth * arrived_bytes));
    body = std::move(larger.append(body));
  }

  std::size_t on_body_impl(BeastText bytes, error_code&) override {
    if (is_in_place_) return bytes.size();
    if (is_request && !this->chunked()) make_room(message_.body.size() + bytes.size());
    message_.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t, BeastText bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(std::uint64_t, BeastText, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  HttpMessage& message_;
  const bool keeps_headers_;
  bool is_in_place_ = false;  // the bytes that Beast is given are in the body already
};

template <bool is_request>
class BeastParser final : public HttpParser {
 public:
  BeastParser(std::uint64_t max_body_bytes, bool keeps_headers)
      : builder_(message, keeps_headers), max_body_bytes_(max_body_bytes) {
    builder_.header_limit(kMaxHeadBytes);
    builder_.body_limit(max_body_bytes);
  }

  bool started() const override { return builder_.got_some(); }
  bool done() const override { return builder_.is_done(); }
  std::size_t announced_bytes() const override { return builder_.content_length().value_or(0); }
  bool keep_alive() const override { return builder_.keep_alive(); }

 private:
  bool head_done() const override { return builder_.is_header_done(); }

  Result<> parse(Stream& stream) override {
    while (!done() && !stream.input().empty()) {
      const std::string_view input = stream.input();
      WorkingSet::note(*this);
      WorkingSet::note_bytes(input.data(), input.size());
      error_code error;
      stream.consume(builder_.put(boost::asio::const_buffer(input.data(), input.size()), error));
      if (error == http::error::need_more) {
        // Beast bounds the head, but not a chunk's header or the trailer.
        if (stream.input().size() <= kMaxHeadBytes) break;
        error = http::error::header_limit;
      }
      if (error) return describe(error);
    }
    return {};
  }

  Result<> read_in_place(Stream& stream) override {
    error_code error;
    if (stream.input().empty()) builder_.read_in_place(stream, error);
    if (error) return describe(error);
    return {};
  }

  bool accept_end_of_stream() override {
    if (!head_done() || !builder_.need_eof()) return false;
    error_code error;
    builder_.put_eof(error);
    return !error;
  }

  std::unexpected<Error> describe(const error_code& error) const {
    if (!is_request) return fail(ErrorKind::upstream, "malformed HTTP: {}", error.message());
    if (error == http::error::body_limit) {
      return fail(ErrorKind::too_large, "the request body is over the limit of {} bytes",
                  max_body_bytes_);
    }
    if (error == http::error::header_limit) {
      return fail(ErrorKind::too_large, "the request headers are over the limit of {} bytes",
                  kMaxHeadBytes);
    }
    return fail(ErrorKind::invalid, "malformed HTTP: {}", error.message());
  }

  MessageBuilder<is_request> builder_;
  std::uint64_t max_body_bytes_;
};

}  // namespace

std::unique_ptr<HttpParser> HttpParser::for_request(std::size_t max_body_bytes) {
  return std::make_unique<BeastParser<true>>(max_body_bytes, true);
}

std::unique_ptr<HttpParser> HttpParser::for_response(bool keeps_headers) {
  return std::make_unique<BeastParser<false>>(std::numeric_limits<std::uint64_t>::max(),
                                              keeps_headers);
}

Task<Result<>> HttpParser::read_head(Stream& stream, TimePoint deadline) {
  Result<> status = parse(stream);
  while (status && !head_done()) {
    status = co_await stream.read_more(deadline);
    if (status) status = parse(stream);
  }
  co_return status;
}

Result<bool> HttpParser::take_body_part(Stream& stream) {
  const std::size_t had = message.body.size();
  if (Result<> parsed = parse(stream); !parsed) return std::unexpected(std::move(parsed.error()));
  if (Result<> read = read_in_place(stream); !read) return std::unexpected(std::move(read.error()));
  if (message.body.size() > had || done()) return true;
  if (stream.is_open()) return false;
  if (stream.ended_by_peer() && accept_end_of_stream()) return true;
  return std::unexpected(*stream.failure());
}

Task<Result<>> HttpParser::read_body_part(Stream& stream, TimePoint deadline) {
  while (true) {
    Result<bool> has_part = take_body_part(stream);
    if (!has_part) co_return std::unexpected(std::move(has_part.error()));
    if (*has_part) co_return {};
    if (!co_await stream.wait_for_input(deadline)) co_return fail(ErrorKind::timeout, "timed out");
  }
}

std::string_view reason_phrase(int status) {
  return http::obsolete_reason(static_cast<http::status>(status));
}

}  // namespace baton::net
