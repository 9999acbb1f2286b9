#pragma once

#include "cases.h"

namespace baton::kv::test {

// A sender and a receiver in one process, which will choose "tcp", "shm" or "nccl".
struct Ends {
  explicit Ends(std::string chosen, Options base = {});

  Peer address() const { return {"127.0.0.1", sender->port()}; }
  std::uint64_t next_room() { return ++rooms; }

  // These return kOk if every byte is where the oracle puts it, and else what went wrong.
  std::string move(const Case& what);
  std::string move(Group& prefill, Group& decode, std::uint64_t tokens,
                   std::uint64_t first_token = 0);

  std::string transport;
  Options options;
  Placement prefill_place;
  Placement decode_place;
  std::optional<Sender> sender;
  std::optional<Receiver> receiver;
  std::uint64_t rooms = 0;
};

// Those that this build has.
std::vector<std::string> transports();

}  // namespace baton::kv::test
