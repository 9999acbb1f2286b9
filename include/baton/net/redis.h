#pragma once

#include <memory>
#include <span>
#include <string>

#include "baton/base/clock.h"
#include "baton/net/address.h"
#include "baton/net/tls.h"

namespace baton::net {

// A Redis or Valkey server.
struct RedisServer {
  // "redis://HOST[:PORT][/DATABASE]", or rediss:// for which the caller sets `tls`.
  static Result<RedisServer> parse_url(std::string_view text);

  Address address;
  int database = 0;
  std::string user;
  std::string password;
  TlsContext tls;
};

// One connection, for a thread that may block. Whatever goes wrong throws a Failure, and then the
// connection is of no more use.
class RedisConnection {
 public:
  // `patience` is for connecting, and for each reply.
  RedisConnection(const RedisServer& server, Duration patience);
  ~RedisConnection();

  // The reply, if it is a string. If not, it is empty.
  std::string call(std::span<const std::string> command);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::net
