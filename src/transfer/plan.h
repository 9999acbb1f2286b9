#pragma once

#include "baton/transfer/layout.h"

// Which shard sends what to which. Both sides work it out alike, from the two layouts alone.
namespace baton::kv {

// Some heads of one plane, for every token that moves.
struct Slice {
  std::size_t sender_plane = 0;
  std::size_t receiver_plane = 0;
  HeadRange heads;  // counted in the whole model
};

// In the order of the receiver's planes. Throws a TransferError that names what differs.
std::vector<Slice> plan_link(const Layout& sender, const Layout& receiver);

// That the slices of all senders together give the receiver each of its heads exactly once. Of an
// optional plane they may also give nothing.
void check_coverage(const Layout& receiver, std::vector<Slice> slices);

}  // namespace baton::kv
