#pragma once

#include "frame_job.h"
#include "rows.h"

// How rows are cut into frames, and what the kernels are told of each. No CUDA is needed here.
namespace baton::kv {

// Some rows of some slices.
struct Frame {
  std::size_t first_slice = 0;
  std::size_t slice_count = 0;
  RowRange rows;
  std::uint64_t bytes = 0;
};

// Both sides get the same frames, since only the strips' sizes count. Where a slot has room for it,
// a frame is a multiple of `page_rows`. Throws a TransferError if one row does not fit.
std::vector<Frame> cut_frames(std::span<const Strip> strips, RowRange rows, std::uint64_t page_rows,
                              std::uint64_t slot_bytes);

// The kernel launches that copy some frames. They share their tables, which are uploaded once.
class Launches {
 public:
  // `frames` are those of one `cut_frames`. `max_blocks` is 0 for no limit.
  Launches(std::span<const Strip> strips, const PageList& page_list, std::span<const Frame> frames,
           std::uint64_t max_blocks);

  std::span<const std::byte> tables() const { return tables_; }
  // With the tables at that address. The job still lacks its frame, its stamp and its verdict.
  kernels::FrameJob job(std::size_t frame, std::uint64_t tables_address) const;
  std::uint32_t blocks(std::size_t frame) const;

 private:
  kernels::FrameJob describe_slices(std::span<const Strip> strips, std::uint64_t rows);
  std::uint64_t append(std::span<const std::byte> table);

  std::vector<std::byte> tables_;
  std::vector<kernels::FrameJob> jobs_;  // with offsets in place of the tables' addresses
  std::uint64_t max_blocks_;
};

}  // namespace baton::kv
