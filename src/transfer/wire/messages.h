#pragma once

#include <string_view>
#include <variant>

#include "baton/transfer/transfer.h"

// The messages on a link. On the wire each is a 32-bit length, its index in `Message`, and its
// members in order. A number has 64 bits, a string or a list has its length first, and all is
// little-endian. Hello, Refuse and their indexes never change, so that any two versions can tell
// each other that they differ.
namespace baton::kv {

inline constexpr std::size_t kMaxMessageBytes = 2 << 20;
inline constexpr std::size_t kMaxReasonBytes = 1024;

// The receiver names each attempt on each link, so nothing from an earlier attempt or an earlier
// run of either process can be taken for part of this one.
struct AttemptId {
  std::uint64_t epoch = 0;  // random for each start of the receiver
  std::uint64_t serial = 0;

  bool operator==(const AttemptId&) const = default;
};

// What a side whose pool is on a GPU says of itself.
struct GpuTerms {
  std::uint64_t epoch = 0;  // random for each start of its end
  std::uint64_t device = 0;
  std::uint64_t nccl_version = 0;
  std::uint64_t slot_bytes = 0;
  std::uint64_t max_blocks = 0;
  std::string channel_settings;
};

// Both sides' first message.
struct Hello {
  std::string protocol = "baton-kv";
  std::uint64_t version = 3;
  std::string nonce;
};

// From either side, at any time: a refusal, a failure or a cancellation.
struct Refuse {
  std::uint64_t room = 0;
  std::string reason;
};

// That its sender knows the secret.
struct Proof {
  std::string signature;
};

// The receiver has reserved pages. A layout travels without its offsets.
struct Expect {
  AttemptId id;
  Manifest manifest;
  std::uint64_t sender_index = 0;  // the shard that is asked
  Layout layout;
  std::vector<std::string> transports;
  GpuTerms gpu;
};

// The sender agrees. Only for shared memory does its layout have offsets, which count in that.
struct Accept {
  AttemptId id;
  Layout layout;
  std::string transport;
  GpuTerms gpu;
};

// Every sender has agreed, and together they have all that the receiver needs.
struct Start {
  AttemptId id;
};

// The next rows of every slice. The transport decides how their bytes travel.
struct Data {
  AttemptId id;
  std::uint64_t first_row = 0;
  std::uint64_t rows = 0;
  std::uint64_t bytes = 0;
  std::vector<std::uint64_t> pages;  // shared memory: where to read them
  std::uint64_t communicator = 0;    // NCCL: the one that the sender holds, or 0
};

// NCCL: the communicator to use for this Data. With an `nccl_id`, both make it first.
struct Join {
  AttemptId id;
  std::uint64_t communicator = 0;
  std::string nccl_id;
};

// NCCL: the sender has gathered a frame.
struct Ready {
  AttemptId id;
};

// NCCL: a staging slot is free for it.
struct Go {
  AttemptId id;
};

// Shared memory and NCCL: the receiver has all the rows of the last Data.
struct Taken {
  AttemptId id;
};

// Everything was sent, from pages that were pinned throughout.
struct Seal {
  AttemptId id;
  std::string metadata;
};

// Everything has arrived.
struct Done {
  AttemptId id;
};

// Starts the lease of a room's offers anew.
struct Renew {
  std::uint64_t room = 0;
};

// Asks for an offer that nobody has announced.
struct Ask {
  std::uint64_t room = 0;
  std::string key;
};

using Message = std::variant<Hello, Refuse, Proof, Expect, Accept, Start, Data, Join, Ready, Go,
                             Taken, Seal, Done, Renew, Ask>;

// `encode` writes the length; `decode` takes what follows it, and throws a TransferError. It checks
// the message's form, and its reader checks what it says.
std::string encode(const Message& message);
Message decode(std::string_view bytes);

// Peers never learn addresses.
Layout without_offsets(Layout layout);

}  // namespace baton::kv
