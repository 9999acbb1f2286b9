#pragma once

#include "cases.h"

namespace baton::kv::test {

// A sender and a receiver in one process, which move caches in one of the `modes`.
struct Ends {
  explicit Ends(const std::string& mode, Options base = {});

  Peer address() const { return {"127.0.0.1", sender->port()}; }
  std::uint64_t next_room() { return ++rooms; }

  // These return kOk if every byte is where the oracle puts it, and else what went wrong.
  std::string move(const Case& what);
  std::string move(Group& prefill, Group& decode, std::uint64_t tokens,
                   std::uint64_t first_token = 0);

  std::string transport;  // that they must choose
  Options options;
  Placement prefill_place;
  Placement decode_place;
  std::optional<Sender> sender;
  std::optional<Receiver> receiver;
  std::uint64_t rooms = 0;
};

// Those that this build has: each transport, with each kind of memory and of provider.
std::vector<std::string> modes();
bool has_mode(const std::string& name);

}  // namespace baton::kv::test
