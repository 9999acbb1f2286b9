#pragma once

#include "frame_job.h"
#include "frames.h"

// What the kernels are told of each frame. No CUDA is needed here.
namespace baton::kv {

// The kernel launches that copy some frames. They share their tables, which are uploaded once.
class Launches {
 public:
  // `frames` are those of one `cut_frames`. `max_blocks` is 0 for no limit. For a copy from pool to
  // pool, `partners` are the other pool's strips, so that both sides count in the same words.
  Launches(std::span<const Strip> strips, const PageList& page_list, std::span<const Frame> frames,
           std::uint64_t max_blocks, std::span<const Strip> partners = {});

  std::span<const std::byte> tables() const { return tables_; }
  // With the tables at that address. The job still lacks its frame, its stamp and its verdict.
  kernels::FrameJob job(std::size_t frame, std::uint64_t tables_address) const;
  std::uint32_t blocks(std::size_t frame) const;

 private:
  kernels::FrameJob describe_slices(std::span<const Strip> strips, std::span<const Strip> partners,
                                    const Frame& frame);
  std::uint64_t append(std::span<const std::byte> table);

  std::vector<std::byte> tables_;
  std::vector<kernels::FrameJob> jobs_;  // with offsets in place of the tables' addresses
  std::uint64_t max_blocks_;
};

}  // namespace baton::kv
