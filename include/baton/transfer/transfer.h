#pragma once

#include <array>
#include <chrono>
#include <functional>

#include "baton/transfer/pool.h"

namespace baton::kv {

struct TransferState;

inline constexpr std::size_t kMinSecretBytes = 16;
inline constexpr std::size_t kMaxMetadataBytes = 4096;
// The better ones first.
inline constexpr std::array<std::string_view, 5> kTransportNames{"ipc", "shm", "fabric", "nccl",
                                                                 "tcp"};

// What is to be moved. Each side derives its page counts from this.
struct Manifest {
  std::uint64_t room = 0;  // chosen by the router, anew for each attempt
  std::uint64_t token_count = 0;
  std::uint64_t token_digest = 0;
  // The receiver holds the tokens before it, which are whole pages or all. The sender leaves it 0.
  std::uint64_t first_token = 0;
};

enum class Phase {
  waiting,  // for the other side
  matched,  // both sides agree, and the receiver's pages are reserved
  succeeded,
  failed,
};

// Called when the phase has changed, and when the pages are released. It may be called from any
// thread, and must not call into this library.
using OnChange = std::function<void()>;

// One shard's handle on one transfer. Its destructor cancels it and waits until it is released,
// which in host memory takes a second at most. After that the library does not call back.
class Transfer {
 public:
  explicit Transfer(std::shared_ptr<TransferState> state) : state_(std::move(state)) {}
  Transfer(Transfer&&) noexcept = default;
  ~Transfer();

  Phase phase() const;
  // After failure, the cause.
  std::string error() const;
  // Once it is matched: the name of its transport, which is "tls" for encrypted TCP, and why no
  // better one was taken.
  const char* transport() const;
  std::string passed_over() const;

  // Whether it has ended and nothing reads or writes its pages any more, after at most `wait`.
  bool released(std::chrono::milliseconds wait = {}) const;
  void cancel(const std::string& reason = "the request was cancelled");

  // For the sender, in this order: where the prompt's cache will be, how much of it is final (as
  // often as it grows), and what the receiver is told along with the last of it. A wrong page list
  // or count fails the transfer.
  void set_pages(std::vector<PageId> pages);
  void mark_ready(std::uint64_t tokens);
  void seal(std::string metadata);
  // Between two `mark_ready`: `tokens` are final in the layers below `layers`.
  void mark_layers_ready(std::uint64_t tokens, std::uint64_t layers);

  // For the receiver, after success: that of the first rank of the sender's last stage.
  std::string metadata() const;

 private:
  std::shared_ptr<TransferState> state_;
};

struct Peer {
  std::string host;
  std::uint16_t port = 0;

  auto operator<=>(const Peer&) const = default;
};

struct Options {
  std::string secret;                                           // the same on both ends
  std::chrono::milliseconds timeout = std::chrono::minutes(5);  // for each wait for the peer
  // How long an offer waits for its receivers, if not for `timeout`.
  std::optional<std::chrono::milliseconds> lease;
  std::string transports = "auto";      // or those of kTransportNames that may be used, with commas
  bool shared_memory = true;            // false leaves out "ipc" and "shm"
  bool tls = false;                     // for all that leaves the host; one end is enough to ask
  std::string fabric_provider;          // by default verbs or efa
  std::string fabric_device;            // by default the one nearest to the GPU
  std::uint64_t slot_bytes = 16 << 20;  // of each staging slot
  std::uint64_t max_blocks = 0;         // that a kernel, ours or NCCL's, may take; 0 for no limit
  std::uint64_t max_pairs = 8;          // NCCL communicators of one GPU
};

// The most memory that one end takes of a GPU. Throws a TransferError for wrong options.
std::uint64_t device_bytes(const Options& options);

// A receiver's request for a prefix that it fetches. The two ends agree on what the key means.
struct FetchRequest {
  std::uint64_t room = 0;
  std::string key;  // at most kMaxMetadataBytes
};

// The prefill end, for any number of ranks and shards. Its destructor fails its transfers.
class Sender {
 public:
  // Throws a TransferError for wrong options, or if it cannot listen. Port 0 takes a free port.
  // `on_fetch` is called when `next_fetch` has one.
  Sender(const Peer& address, const Options& options, OnChange on_fetch = nullptr);
  ~Sender();

  std::uint16_t port() const;
  // Allocates and registers what the pool's first transfer would otherwise wait for. Throws a
  // TransferError if no transport can move the pool.
  void prepare(const Pool& pool);

  // Every shard of the prefill group offers its pool. An offer succeeds once every shard of the
  // decode group has its part.
  Transfer offer(const Pool& pool, const Manifest& manifest, OnChange on_change = nullptr);
  // Fails the room's offers, and tells its receivers, now or when they come.
  void refuse(std::uint64_t room, const std::string& reason);
  // The oldest that has not been taken. The caller answers it with `offer` or `refuse`.
  std::optional<FetchRequest> next_fetch();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The decode end, for any number of ranks and shards. Its destructor fails its transfers.
//
// `senders` has an address for each shard of the prefill group, in the order of Shard::index, or
// one that serves them all.
class Receiver {
 public:
  // Throws a TransferError for wrong options.
  explicit Receiver(const Options& options);
  ~Receiver();

  // As Sender::prepare.
  void prepare(const Pool& pool);

  // Every shard of the decode group expects its part, and the group goes on only if all succeed.
  // `pages` are reserved for the tokens from the manifest's `first_token` on.
  Transfer expect(std::vector<Peer> senders, const Pool& pool, const Manifest& manifest,
                  std::vector<PageId> pages, OnChange on_change = nullptr);
  // Fails the room's offers, now or when they are made.
  void refuse(std::span<const Peer> senders, std::uint64_t room, const std::string& reason);
  // Asks the senders for an offer. The caller then expects it in the fetch's room.
  void ask(std::span<const Peer> senders, FetchRequest fetch);
  // Starts the lease of the room's offers anew.
  void renew(std::span<const Peer> senders, std::uint64_t room);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::kv
