#include "zmtp.h"

#include "baton/base/big_endian.h"
#include "baton/base/text.h"

namespace baton::net::zmtp {
namespace {

using namespace std::string_view_literals;

// The flags in a frame's first byte.
constexpr unsigned kHasMore = 1;
constexpr unsigned kIsLong = 2;
constexpr unsigned kIsCommand = 4;

constexpr std::size_t kSignatureEndAt = 9;
constexpr std::size_t kVersionAt = 10;
constexpr std::size_t kMechanismAt = 12;
constexpr std::size_t kMechanismBytes = 20;

// A command begins with the length of its name.
constexpr std::string_view kReady = "\5READY";
constexpr std::string_view kPing = "\4PING";
constexpr std::string_view kPong = "\4PONG";

std::string write_frame(unsigned flags, std::string_view body) {
  const bool is_long = body.size() > UINT8_MAX;
  std::string frame(1, static_cast<char>(flags | (is_long ? kIsLong : 0)));
  frame += to_big_endian(body.size()).substr(is_long ? 0 : 7);
  return frame += body;
}

// A property has its name's length in one byte, and its value's in four.
std::string write_socket_type(std::string_view name) {
  return fmt::format("\13Socket-Type{}{}", to_big_endian(name.size()).substr(4), name);
}

}  // namespace

std::string write_opening(ZmqClient::Type type) {
  std::string greeting("\xff\0\0\0\0\0\0\0\0\x7f\3\0NULL"sv);
  greeting.resize(kGreetingBytes);
  const std::string_view name = type == ZmqClient::Type::subscriber ? "SUB" : "DEALER";
  return greeting + write_frame(kIsCommand, std::string(kReady) + write_socket_type(name));
}

std::string write_message(std::initializer_list<std::string_view> frames) {
  std::string message;
  for (std::size_t left = frames.size(); const std::string_view frame : frames)
    message += write_frame(--left > 0 ? kHasMore : 0, frame);
  return message;
}

std::string write_answer(std::string_view command) {
  constexpr std::size_t kContextAt = kPing.size() + 2;
  constexpr std::size_t kMaxContextBytes = 16;
  if (!command.starts_with(kPing) || command.size() < kContextAt) return "";
  return write_frame(kIsCommand,
                     std::string(kPong).append(command.substr(kContextAt, kMaxContextBytes)));
}

Result<> check_greeting(std::string_view greeting) {
  if (greeting.size() < kGreetingBytes || greeting[0] != '\xff' ||
      greeting[kSignatureEndAt] != '\x7f' || greeting[kVersionAt] < 3)
    return fail(ErrorKind::upstream, "it is not a socket of ZeroMQ 4 or later");
  const std::string_view padded = greeting.substr(kMechanismAt, kMechanismBytes);
  const std::string_view mechanism = padded.substr(0, padded.find('\0'));
  if (mechanism == "NULL") return {};
  return fail(ErrorKind::upstream, "it asks for the security mechanism '{}'", excerpt(mechanism));
}

Result<> check_readiness(std::string_view command, ZmqClient::Type ours) {
  if (!command.starts_with(kReady)) return fail(ErrorKind::upstream, "it refused the connection");
  const auto is_a = [&](std::string_view type) {
    return command.contains(write_socket_type(type));
  };
  if (ours == ZmqClient::Type::subscriber ? is_a("PUB") || is_a("XPUB")
                                          : is_a("ROUTER") || is_a("DEALER") || is_a("REP"))
    return {};
  return fail(ErrorKind::upstream, "it is another type of ZeroMQ socket");
}

Result<Unit> read_unit(std::string_view input) {
  Unit unit;
  for (std::size_t count = 0; count < ZmqClient::kMaxFrames; ++count) {
    const std::string_view rest = input.substr(unit.bytes);
    if (rest.empty()) return Unit();
    const unsigned flags = static_cast<unsigned char>(rest[0]);
    const bool is_long = (flags & kIsLong) != 0;
    const std::size_t head_bytes = is_long ? 9 : 2;
    if (rest.size() < head_bytes) return Unit();
    const std::uint64_t size = is_long ? from_big_endian(rest.substr(1, 8)).value_or(0)
                                       : static_cast<unsigned char>(rest[1]);
    if ((flags & ~kIsLong) > kIsCommand)
      return fail(ErrorKind::upstream, "it sent a frame that is not valid");
    if (size > kMaxMessageBytes || unit.bytes + size > kMaxMessageBytes)
      return fail(ErrorKind::upstream, "it sent a message of over {} MiB", kMaxMessageBytes >> 20);
    if (rest.size() - head_bytes < size) return Unit();

    unit.bytes += head_bytes + size;
    if ((flags & kIsCommand) != 0) {
      unit.command = rest.substr(head_bytes, size);
      if (unit.frames.empty()) return unit;
    } else {
      unit.frames.push_back(rest.substr(head_bytes, size));
      if ((flags & kHasMore) == 0) return unit;
    }
  }
  return fail(ErrorKind::upstream, "it sent a message of over {} frames", ZmqClient::kMaxFrames);
}

}  // namespace baton::net::zmtp
