#pragma once

#include <span>

#include "baton/transfer/pool.h"

// Where a prompt's rows lie in a pool. Rows are counted from the start of the prompt: one for each
// token, or one for each page if pages are opaque.
namespace baton::kv {

struct RowRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - begin; }
};

// Some or all of a prompt's pages.
struct PageList {
  std::span<const PageId> ids;
  std::uint64_t first = 0;  // the place of ids[0] among the prompt's pages
  std::uint64_t page_rows = 0;

  // Those that hold `rows`, of which there is at least one.
  std::span<const PageId> holding(RowRange rows) const {
    const std::uint64_t begin = rows.begin / page_rows;
    return ids.subspan(begin - first, (rows.end - 1) / page_rows - begin + 1);
  }
};

// Rows that follow each other in one page.
struct Tile {
  std::uint64_t page = 0;
  std::uint64_t first_row = 0;  // in the page
  std::uint64_t rows = 0;
};

// Cuts at the peer's page boundaries too, so that both sides get tiles of the same sizes.
std::vector<Tile> cut_tiles(const PageList& pages, RowRange rows, std::uint64_t peer_page_rows);

// Neighbouring heads of one plane.
struct Strip {
  std::uint64_t address = 0;  // of its first head, in the first row of page 0
  std::uint64_t heads = 0;
  std::uint64_t row_bytes = 0;
  std::uint64_t page_stride = 0;
  std::uint64_t head_stride = 0;
  std::uint64_t row_stride = 0;

  Strip(const Layout& layout, std::uint64_t memory_address, std::size_t plane, HeadRange range);

  std::uint64_t bytes_per_row() const { return heads * row_bytes; }
  // Whether a page holds one head after the other, as opposed to one token after the other.
  bool is_head_major() const { return heads > 1 && head_stride > row_stride; }
};

// One tile of one strip, as two nested loops over pieces of equal size.
struct Loops {
  std::uint64_t address;
  std::uint64_t piece_bytes;
  std::uint64_t inner_count, inner_stride;
  std::uint64_t outer_count, outer_stride;

  Loops(const Strip& strip, const Tile& tile, bool head_major)
      : address(strip.address + tile.page * strip.page_stride + tile.first_row * strip.row_stride),
        piece_bytes(strip.row_bytes),
        inner_count(head_major ? tile.rows : strip.heads),
        inner_stride(head_major ? strip.row_stride : strip.head_stride),
        outer_count(head_major ? strip.heads : tile.rows),
        outer_stride(head_major ? strip.head_stride : strip.row_stride) {}

  bool inner_is_contiguous() const { return inner_count == 1 || inner_stride == piece_bytes; }

  // Makes one piece of a contiguous inner loop. The outer loop becomes the inner one.
  void fold() {
    piece_bytes *= inner_count;
    inner_count = outer_count;
    inner_stride = outer_stride;
    outer_count = 1;
  }

  std::uint64_t piece(std::uint64_t outer, std::uint64_t inner) const {
    return address + outer * outer_stride + inner * inner_stride;
  }
};

// Calls `visit` with each Run, in as few as there can be.
template <class Visit>
void for_each_run(Loops loops, Visit&& visit) {
  for (int level = 0; level < 2 && loops.inner_is_contiguous(); ++level) loops.fold();
  for (std::uint64_t outer = 0; outer < loops.outer_count; ++outer) {
    for (std::uint64_t inner = 0; inner < loops.inner_count; ++inner) {
      visit(Run{loops.piece(outer, inner), loops.piece_bytes});
    }
  }
}

// Folds two loops with the same counts as far as both allow. Their pieces then match.
inline void fold_together(Loops& first, Loops& second) {
  for (int level = 0; level < 2 && first.inner_is_contiguous() && second.inner_is_contiguous();
       ++level) {
    first.fold();
    second.fold();
  }
}

// Calls `visit` with the two addresses and the size of each run that is contiguous in both.
template <class Visit>
void for_each_common_run(Loops from, Loops to, Visit&& visit) {
  fold_together(from, to);
  for (std::uint64_t outer = 0; outer < to.outer_count; ++outer) {
    for (std::uint64_t inner = 0; inner < to.inner_count; ++inner) {
      visit(from.piece(outer, inner), to.piece(outer, inner), to.piece_bytes);
    }
  }
}

// Between loops with the same counts, in host memory.
void copy_rows(Loops from, Loops to);

}  // namespace baton::kv
