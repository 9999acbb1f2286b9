// What a ZeroMQ peer sends: its greeting, and then commands and messages.

#include "net/zmtp.h"

#include "fuzzer.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  using namespace net::zmtp;
  if (check_greeting(input)) input.remove_prefix(kGreetingBytes);
  for (Unit unit; (unit = value_or_throw(read_unit(input))).bytes > 0;
       input.remove_prefix(unit.bytes)) {
    require(unit.bytes <= input.size(), "it lies in the input");
    require(value_or_throw(read_unit(input.substr(0, unit.bytes - 1))).bytes == 0,
            "a part of it is waited for");
    const std::string answer = write_answer(unit.command);
    require(value_or_throw(read_unit(answer)).bytes == answer.size(), "our answer is valid");
    require(answer.empty() || !check_readiness(unit.command, net::ZmqClient::Type::subscriber),
            "a ping is no handshake");
  }
}

}  // namespace baton::fuzz
