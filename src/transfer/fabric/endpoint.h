#pragma once

#include <array>
#include <atomic>

#include <rdma/fi_endpoint.h>

#include "fabric/nic.h"
#include "polling.h"
#include "shared_map.h"

namespace baton::kv {

// Bytes that are to come from the peer's memory into ours.
struct Read {
  Run local;
  void* descriptor;  // of the registration that holds `local`
  std::uint64_t remote;
  std::uint64_t key;
};

// Our side of a connection to one peer, which all transfers with that peer share. A posted read
// cannot be recalled, except by closing the endpoint. With one for each peer, that hurts no other.
class Endpoint {
 public:
  // How long an ended transfer's reads may take to finish before the endpoint is closed.
  static constexpr std::chrono::milliseconds kMaxDrain{1000};

  explicit Endpoint(std::shared_ptr<const Nic> nic);

  std::uint64_t id() const { return id_; }
  const std::string& address() const { return address_; }
  bool is_open() const { return open_; }
  void close() noexcept;

  // ---- The receiver ----

  void connect(std::uint64_t peer_id, std::string peer_address);
  // Waits for the callers before it under `queued`. Whether it returns or throws, none of the reads
  // is under way afterwards. `watch` is called meanwhile, with the time of the last progress.
  void read(std::span<const Read> reads, const Watch& queued, const Watch& watch);

  // ---- The sender ----

  // What to sleep on until there is more to do.
  struct Pause {
    int descriptor;  // or -1
    std::chrono::milliseconds longest;
  };
  // A provider may need this to accept a connection, or to answer a read.
  Pause serve();

 private:
  static constexpr std::size_t kMaxPosted = 128;

  // In the order in which they are opened.
  struct Handles {
    std::shared_ptr<const Nic> nic;
    FabricPtr<fid_av> peers;
    FabricPtr<fid_cq> completions;
    FabricPtr<fid_ep> endpoint;
  };
  // The shm provider has two endpoints of one process use each other's memory, and crashes once
  // either is closed. So their handles are kept together until both have gone.
  struct Neighbours {
    std::mutex mutex;
    std::vector<std::shared_ptr<Handles>> handles;
  };

  static WeakMap<std::uint64_t, Neighbours>& neighbours_by_sender();
  void join(std::shared_ptr<Neighbours> neighbours);

  // These take the mutex, and throw if the endpoint is closed or fails.
  std::size_t post(std::span<const Read> reads);
  std::size_t collect();
  // Waits for the posted reads, and closes the endpoint if they take too long.
  void drain() noexcept;

  void throw_if_closed() const;

  const std::uint64_t id_;
  std::shared_ptr<const Nic> nic_;
  std::string address_;
  fi_addr_t peer_ = FI_ADDR_UNSPEC;
  int wait_descriptor_ = -1;

  std::timed_mutex reader_;  // for the one caller of `read`
  std::array<fi_context2, kMaxPosted> contexts_{};
  std::vector<void*> free_contexts_;

  std::mutex mutex_;
  std::atomic<bool> open_ = true;
  std::shared_ptr<Handles> handles_;
  std::shared_ptr<Neighbours> neighbours_;
};

}  // namespace baton::kv
