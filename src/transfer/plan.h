#pragma once

#include <optional>

#include "baton/transfer/layout.h"

// Which shard sends what to which. Both sides work it out alike, from the two layouts alone.
namespace baton::kv {

// Some heads of one plane, for every token that moves.
struct Slice {
  std::size_t sender_plane = 0;
  std::size_t receiver_plane = 0;
  HeadRange heads;  // counted in the whole model
};

// In the order of their layers. Throws a TransferError that names what differs.
//
// Senders that hold copies of a head take turns by layer, which spreads the work of a CPU. A
// receiver with a `fixed_source`, which may be any number, takes all layers from one of them
// instead, since a GPU pays for each peer. Where both groups are as large, that is its own rank.
std::vector<Slice> plan_link(const Layout& sender, const Layout& receiver,
                             std::optional<std::uint64_t> fixed_source = std::nullopt);

// That the slices of all senders together give the receiver each of its heads exactly once. Of an
// optional plane they may also give nothing.
void check_coverage(const Layout& receiver, std::vector<Slice> slices);

}  // namespace baton::kv
