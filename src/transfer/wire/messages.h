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

struct NcclTerms {
  std::uint64_t device = 0;
  std::string gpu;          // the same for two ends that NCCL takes to be on one GPU
  std::uint64_t order = 0;  // in which GPUs take their turns
  std::uint64_t version = 0;
  std::uint64_t max_blocks = 0;
  std::string channel_settings;
};

// A range of the sender's memory that the receiver may read through a fabric.
struct Window {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint64_t key = 0;
  std::uint64_t remote = 0;  // what the provider calls `address`
};

struct FabricTerms {
  std::string provider;
  bool in_place = false;  // the network card can reach the pool itself
  // The sender's alone.
  std::uint64_t endpoint = 0;  // random, since an address may be used again
  std::string address;
  Window slots;
  std::vector<Window> pages;
};

// One of the CUDA allocations that the sender's pool lies in.
struct Allocation {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::string handle;  // empty if it is shared as a file, which a Share asks for
};

struct IpcTerms {
  std::string host;
  // The sender's alone.
  std::uint64_t pool = 0;  // random
  std::vector<Allocation> allocations;
};

// What a side says of itself. A transport fills in its part when it is proposed or chosen.
struct Terms {
  std::uint64_t epoch = 0;  // random for each start of its end
  bool on_gpu = false;
  std::uint64_t slot_bytes = 0;
  std::uint64_t timeout_ms = 0;
  IpcTerms ipc;
  FabricTerms fabric;
  NcclTerms nccl;
};

// Why the receiver does not want a transport.
struct Objection {
  std::string transport;
  std::string reason;
  bool is_last_resort = false;  // it failed a while ago, and is proposed all the same
};

// Both sides' first message.
struct Hello {
  std::string protocol = "baton-kv";
  std::uint64_t version = 6;
  std::string nonce;
};

// From either side, at any time: a refusal, a failure or a cancellation.
struct Refuse {
  std::uint64_t room = 0;
  std::string reason;
};

// That its sender knows the secret. If either side asks for TLS, all that follows is encrypted.
struct Proof {
  std::string signature;
  bool wants_tls = false;
};

// The receiver has reserved pages. A layout travels without its offsets. If the transport that the
// sender then chooses turns out not to work, another Expect comes in place of the Start.
struct Expect {
  AttemptId id;
  Manifest manifest;
  std::uint64_t sender_index = 0;  // the shard that is asked
  Layout layout;
  std::vector<std::string> transports;
  std::vector<Objection> objections;
  Terms terms;
};

// The sender agrees. Its layout has offsets only if the receiver is to read the pool itself.
struct Accept {
  AttemptId id;
  Layout layout;
  std::string transport;
  std::string passed_over;
  Terms terms;
};

// Every sender has agreed, and together they have all that the receiver needs.
struct Start {
  AttemptId id;
};

// The next rows of some slices. The transport decides how their bytes travel.
struct Data {
  AttemptId id;
  std::uint64_t first_slice = 0;
  std::uint64_t slices = 0;
  std::uint64_t first_row = 0;
  std::uint64_t rows = 0;
  std::uint64_t bytes = 0;
  std::vector<std::uint64_t> pages;  // where they are, for a receiver that reads them itself
  std::uint64_t communicator = 0;    // NCCL: the one that the sender holds, or 0
};

// NCCL: the communicator to use for this Data. With an `nccl_id`, both make it first.
struct Join {
  AttemptId id;
  std::uint64_t communicator = 0;
  std::string nccl_id;
};

// NCCL: this side's GPU now serves only this pair. With `is_waiting`, it still serves another.
struct Turn {
  AttemptId id;
  bool is_waiting = false;
};

// The sender has gathered a frame.
struct Ready {
  AttemptId id;
  std::uint64_t slot = 0;   // fabric: its address
  std::uint64_t bytes = 0;  // TCP: that follow
};

// The receiver's answer. NCCL: a slot is free for the frame. Fabric: the frame has been read.
struct Go {
  AttemptId id;
};

// All but TCP: the receiver has all the rows of the last Data.
struct Taken {
  AttemptId id;
};

// Everything was sent before the offer ended, so its pages were not reused meanwhile.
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

// CUDA IPC: asks for an allocation as a file. The sender posts it, and sends this back.
struct Share {
  AttemptId id;
  std::uint64_t allocation = 0;
};

// The sender's answer to a Refuse, a Renew or an Ask that comes between transfers.
struct Noted {
  std::uint64_t room = 0;
};

using Message = std::variant<Hello, Refuse, Proof, Expect, Accept, Start, Data, Join, Ready, Go,
                             Taken, Seal, Done, Renew, Ask, Turn, Share, Noted>;

// `encode` writes the length; `decode` takes what follows it, and throws a TransferError. It checks
// the message's form, and its reader checks what it says.
std::string encode(const Message& message);
Message decode(std::string_view bytes);

// A peer learns addresses only if it needs them.
Layout without_offsets(Layout layout);
// With each plane's address as its offset.
Layout with_addresses(const Pool& pool);

}  // namespace baton::kv
