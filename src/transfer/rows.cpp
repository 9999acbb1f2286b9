#include "rows.h"

#include <algorithm>
#include <cstring>

namespace baton::kv {

std::vector<Tile> cut_tiles(const PageList& pages, RowRange rows, std::uint64_t peer_page_rows) {
  std::vector<Tile> tiles;
  for (std::uint64_t row = rows.begin; row < rows.end; row += tiles.back().rows) {
    const std::uint64_t in_page = row % pages.page_rows;
    tiles.push_back({.page = pages.ids[row / pages.page_rows - pages.first],
                     .first_row = in_page,
                     .rows = std::min({rows.end - row, pages.page_rows - in_page,
                                       peer_page_rows - row % peer_page_rows})});
  }
  return tiles;
}

Strip::Strip(const Layout& layout, std::uint64_t memory_address, std::size_t plane, HeadRange range)
    : heads(range.count) {
  const Plane& own = layout.planes[plane];
  const std::uint64_t skipped_heads = range.first - layout.shard.heads_of(own).first;
  address = memory_address + own.offset + skipped_heads * own.head_stride;
  row_bytes = own.row_bytes;
  page_stride = own.page_stride;
  // A stride that is never taken may be anything, and must not sway an order or an alignment.
  head_stride = heads > 1 ? own.head_stride : 0;
  row_stride = layout.page_rows() > 1 ? own.token_stride : 0;
}

void copy_rows(Loops from, Loops to) {
  for_each_common_run(from, to, [](std::uint64_t source, std::uint64_t target, std::uint64_t size) {
    std::memcpy(to_pointer(target), to_pointer(source), size);
  });
}

}  // namespace baton::kv
