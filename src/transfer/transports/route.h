#pragma once

#include "plan.h"
#include "polling.h"
#include "progress.h"
#include "wire/link.h"

namespace baton::kv {

// The most rows in one Data. It keeps a step short, for the sake of cancelling and timeouts.
std::uint64_t max_data_rows(std::uint64_t bytes_per_row, std::uint64_t page_rows,
                            std::uint64_t peer_page_rows);

// What one link moves of one transfer, as one side sees it.
struct Route {
  // What the peer says comes from the wire. Throws a TransferError if it is wrong or does not fit.
  Route(Link& over, TransferState& serving, AttemptId attempt, Link::Side side, Pool own_pool,
        Layout peer_layout, const Terms& peer_terms, const Options& options);

  // The rows that the receiver lacks.
  RowRange wanted_rows(const Manifest& receivers) const;
  std::uint64_t max_rows() const;
  Data announce(const Chunk& chunk) const;
  // With the pages, for a receiver that reads them itself.
  Data announce(const Chunk& chunk, const PageList& pages) const;
  // For a wait behind other transfers, which have deadlines of their own. It ends with the transfer
  // or the link.
  Watch queue_watch() const;

  Link& link;
  TransferState& transfer;
  AttemptId id;
  Pool pool;
  Layout peer;
  std::uint64_t peer_epoch;
  std::uint64_t slot_bytes;  // the smaller of the two sides'
  std::vector<Slice> slices;
  std::vector<Strip> strips;       // where each slice lies in our pool
  std::vector<Strip> peer_strips;  // and in the peer's, from its layout's offsets
  std::uint64_t bytes_per_row = 0;
};

// The pages that a Data names. Throws a TransferError unless they fit its rows and the peer's pool.
class PeerPages {
 public:
  PeerPages(const Route& route, const Data& data);

  PageList list() const { return {ids_, first_, page_rows_}; }

 private:
  std::uint64_t page_rows_;
  std::uint64_t first_;
  std::vector<PageId> ids_;
};

}  // namespace baton::kv
