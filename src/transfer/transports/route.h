#pragma once

#include "plan.h"
#include "rows.h"
#include "wire/link.h"

namespace baton::kv {

// The most rows in one Data. It keeps a step short, for the sake of cancelling and timeouts.
std::uint64_t max_data_rows(std::uint64_t bytes_per_row, std::uint64_t page_rows,
                            std::uint64_t peer_page_rows);

// What one link moves of one transfer, as one side sees it.
struct Route {
  // `peer_layout` comes from the wire. Throws a TransferError if it is wrong or does not fit ours.
  Route(Link& over, TransferState& serving, AttemptId attempt, Link::Side side, Pool own_pool,
        Layout peer_layout);

  // The rows that the receiver lacks, which are none if this link has no slice.
  RowRange wanted_rows(const Manifest& receivers) const;
  std::uint64_t max_rows() const;
  Data announce(RowRange rows) const;

  Link& link;
  TransferState& transfer;
  AttemptId id;
  Pool pool;
  Layout peer;
  std::vector<Slice> slices;
  std::vector<Strip> strips;     // where each slice lies in our pool
  std::vector<bool> head_major;  // for each slice, whether it lies that way in the sender's
  std::uint64_t bytes_per_row = 0;
};

}  // namespace baton::kv
