#pragma once

#include "fabric/endpoint.h"
#include "fabric/registry.h"
#include "transports/transport.h"

// The receiver pulls. A Data names the sender's pages, and the receiver reads the long runs in
// place. The sender meanwhile gathers the short ones into frames, each with a Ready that names its
// slot and a Go that frees it. A Taken says that all reads have ended.
namespace baton::kv {

// Shorter runs cost a network card more than they cost to gather.
inline constexpr std::uint64_t kMinReadBytes = 8 << 10;

// Whether a slice is read in place. Both sides work it out alike.
inline bool has_long_runs(const Route& route, std::size_t slice) {
  const Tile tile{0, 0, std::min(route.pool.layout().page_rows(), route.peer.page_rows())};
  const bool head_major =
      route.strips[slice].is_head_major() && route.peer_strips[slice].is_head_major();
  Loops ours(route.strips[slice], tile, head_major);
  Loops theirs(route.peer_strips[slice], tile, head_major);
  fold_together(ours, theirs);
  return ours.piece_bytes >= kMinReadBytes;
}

// The chunk's strips that travel in frames.
inline std::vector<Strip> staged_strips(const Route& route, const Chunk& chunk, bool in_place) {
  std::vector<Strip> staged;
  for (std::size_t slice = chunk.first_slice; slice < chunk.first_slice + chunk.slice_count;
       ++slice) {
    if (!in_place || !has_long_runs(route, slice)) staged.push_back(route.strips[slice]);
  }
  return staged;
}

// What an attempt uses on one side.
struct FabricParts {
  std::shared_ptr<const Nic> nic;
  Staging& staging;
  std::shared_ptr<Registry> registry;
};

// By our network card, and the peer's epoch on a sender or the peer's endpoint on a receiver.
using Endpoints = WeakMap<std::pair<const Nic*, std::uint64_t>, Endpoint>;

// It fills in `terms`.
std::unique_ptr<Outlet> make_fabric_outlet(FabricParts parts, Endpoints& endpoints,
                                           const Route& route, const Terms& peer,
                                           FabricTerms& terms);
std::unique_ptr<Inlet> make_fabric_inlet(FabricParts parts, Endpoints& endpoints);

}  // namespace baton::kv
