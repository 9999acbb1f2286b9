#include "transports/route.h"

#include <algorithm>

#include "checks.h"

namespace baton::kv {

std::uint64_t max_data_rows(std::uint64_t bytes_per_row, std::uint64_t page_rows,
                            std::uint64_t peer_page_rows) {
  constexpr std::uint64_t kMaxBytes = 256 << 20;
  constexpr std::uint64_t kMaxPages = 16384;
  const auto [small_page, large_page] = std::minmax({page_rows, peer_page_rows});
  const std::uint64_t rows =
      std::clamp<std::uint64_t>(kMaxBytes / bytes_per_row, 1, kMaxPages * small_page);
  return rows > large_page ? rows - rows % large_page : rows;
}

Route::Route(Link& over, TransferState& serving, AttemptId attempt, Link::Side side, Pool own_pool,
             Layout peer_layout, const Terms& peer_terms, const Options& options)
    : link(over),
      transfer(serving),
      id(attempt),
      pool(std::move(own_pool)),
      peer(std::move(peer_layout)),
      peer_epoch(peer_terms.epoch),
      slot_bytes(std::min(options.slot_bytes, peer_terms.slot_bytes)) {
  check_slot_bytes(slot_bytes);
  try {
    peer.check();
  } catch (const TransferError& error) {
    throw TransferError(std::string("the peer's layout is wrong: ") + error.what());
  }
  const bool sends = side == Link::Side::sender;
  const Layout& own = pool.layout();
  const auto source = pool.memory().device() ? std::optional(id.epoch) : std::nullopt;
  slices = sends ? plan_link(own, peer, source) : plan_link(peer, own, source);
  for (const Slice& slice : slices) {
    strips.emplace_back(own, pool.memory().address(),
                        sends ? slice.sender_plane : slice.receiver_plane, slice.heads);
    peer_strips.emplace_back(peer, 0, sends ? slice.receiver_plane : slice.sender_plane,
                             slice.heads);
    bytes_per_row += strips.back().bytes_per_row();
  }
}

RowRange Route::wanted_rows(const Manifest& receivers) const {
  const Layout& own = pool.layout();
  return {own.rows_for(receivers.first_token), own.rows_for(receivers.token_count)};
}

std::uint64_t Route::max_rows() const {
  return max_data_rows(std::max<std::uint64_t>(bytes_per_row, 1), pool.layout().page_rows(),
                       peer.page_rows());
}

Data Route::announce(const Chunk& chunk) const {
  Data data{id, chunk.first_slice, chunk.slice_count, chunk.rows.begin, chunk.rows.size()};
  for (const Strip& strip : chunk.of(strips)) data.bytes += data.rows * strip.bytes_per_row();
  return data;
}

Data Route::announce(const Chunk& chunk, const PageList& pages) const {
  Data data = announce(chunk);
  const std::span<const PageId> ids = pages.holding(chunk.rows);
  data.pages.assign(ids.begin(), ids.end());
  return data;
}

Watch Route::queue_watch() const {
  return [this](Clock::time_point) {
    const Pin still_running(transfer);
    link.check_alive(Clock::time_point::max());
  };
}

PeerPages::PeerPages(const Route& route, const Data& data)
    : page_rows_(route.peer.page_rows()), first_(data.first_row / page_rows_) {
  const std::uint64_t count = (data.first_row + data.rows - 1) / page_rows_ - first_ + 1;
  require_within("the number of the peer's pages", data.pages.size(), count, count);
  for (const std::uint64_t page : data.pages) {
    require_within("the peer's page", page, 0, route.peer.page_count - 1);
    ids_.push_back(static_cast<PageId>(page));
  }
}

}  // namespace baton::kv
