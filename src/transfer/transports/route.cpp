#include "transports/route.h"

#include <algorithm>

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
             Layout peer_layout)
    : link(over),
      transfer(serving),
      id(attempt),
      pool(std::move(own_pool)),
      peer(std::move(peer_layout)) {
  try {
    peer.check();
  } catch (const TransferError& error) {
    throw TransferError(std::string("the peer's layout is wrong: ") + error.what());
  }
  const bool sends = side == Link::Side::sender;
  const Layout& sender = sends ? pool.layout() : peer;
  slices = plan_link(sender, sends ? peer : pool.layout());
  for (const Slice& slice : slices) {
    strips.emplace_back(pool.layout(), pool.memory().address(),
                        sends ? slice.sender_plane : slice.receiver_plane, slice.heads);
    head_major.push_back(Strip(sender, 0, slice.sender_plane, slice.heads).is_head_major());
    bytes_per_row += strips.back().bytes_per_row();
  }
}

RowRange Route::wanted_rows(const Manifest& receivers) const {
  const std::uint64_t end = pool.layout().rows_for(receivers.token_count);
  return {slices.empty() ? end : pool.layout().rows_for(receivers.first_token), end};
}

std::uint64_t Route::max_rows() const {
  return max_data_rows(bytes_per_row, pool.layout().page_rows(), peer.page_rows());
}

Data Route::announce(RowRange rows) const {
  return {
      .id = id, .first_row = rows.begin, .rows = rows.size(), .bytes = rows.size() * bytes_per_row};
}

}  // namespace baton::kv
