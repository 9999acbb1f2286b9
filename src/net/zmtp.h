#pragma once

#include <string>
#include <string_view>

#include "baton/net/zmq_client.h"

// ZMTP 3, which is what ZeroMQ sockets say to each other over TCP, with no security mechanism.
// See https://rfc.zeromq.org/spec/23/ and /37/.
namespace baton::net::zmtp {

inline constexpr std::size_t kGreetingBytes = 64;
inline constexpr std::size_t kMaxMessageBytes = 256 << 20;

// Our greeting, and the command that names our type of socket.
std::string write_opening(ZmqClient::Type type);
std::string write_message(std::initializer_list<std::string_view> frames);
// Empty if the command needs none.
std::string write_answer(std::string_view command);

// These are given what the peer sends first and second.
Result<> check_greeting(std::string_view greeting);
Result<> check_readiness(std::string_view command, ZmqClient::Type ours);

// A message or a command. libzmq may also send a heartbeat between the frames of a message.
struct Unit {
  ZmqClient::Message frames;
  std::string_view command;
  std::size_t bytes = 0;  // of the input; 0 if it has not all come
};

// The first in `input`, of which its frames are views.
Result<Unit> read_unit(std::string_view input);

}  // namespace baton::net::zmtp
