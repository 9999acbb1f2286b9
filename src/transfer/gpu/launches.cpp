#include "gpu/launches.h"

#include <algorithm>
#include <utility>

namespace baton::kv {
namespace {

using kernels::Divisor;

// At most, which bounds the tables whatever the size of a slot.
constexpr std::uint64_t kIndexEntriesPerSlice = 32;

Strip with_heads_joined(Strip strip) {
  if (strip.head_stride == strip.row_bytes) {
    strip.row_bytes *= std::exchange(strip.heads, 1);
    strip.head_stride = 0;
  }
  return strip;
}

std::uint32_t widest_word(Strip strip) {
  strip = with_heads_joined(strip);
  const std::uint64_t all =
      strip.address | strip.row_bytes | strip.page_stride | strip.row_stride | strip.head_stride;
  return all % 16 == 0 ? 16 : all % 4 == 0 ? 4 : 1;
}

kernels::SliceJob describe_slice(Strip strip, std::uint32_t word_bytes, std::uint64_t rows,
                                 std::uint64_t frame_offset) {
  strip = with_heads_joined(strip);
  return {.address = strip.address,
          .page_stride = strip.page_stride,
          .row_stride = strip.row_stride,
          .head_stride = strip.head_stride,
          .frame_offset = static_cast<std::uint32_t>(frame_offset),
          .word_bytes = word_bytes,
          .words = static_cast<std::uint32_t>(rows * strip.bytes_per_row() / word_bytes),
          .head_words = Divisor::of(static_cast<std::uint32_t>(strip.row_bytes / word_bytes)),
          .heads = Divisor::of(static_cast<std::uint32_t>(strip.heads))};
}

}  // namespace

Launches::Launches(std::span<const Strip> strips, const PageList& page_list,
                   std::span<const Frame> frames, std::uint64_t max_blocks,
                   std::span<const Strip> partners)
    : max_blocks_(max_blocks) {
  if (partners.empty()) partners = strips;
  const Frame* previous = nullptr;
  for (const Frame& frame : frames) {
    const bool is_alike = previous != nullptr && previous->first_slice == frame.first_slice &&
                          previous->rows.size() == frame.rows.size();
    jobs_.push_back(is_alike ? jobs_.back() : describe_slices(strips, partners, frame));
    previous = &frame;
  }

  const RowRange rows{frames.front().rows.begin, frames.back().rows.end};
  const std::uint64_t pages = append(std::as_bytes(page_list.holding(rows)));
  const std::uint64_t page_rows = page_list.page_rows;
  for (std::size_t frame = 0; frame < frames.size(); ++frame) {
    const std::uint64_t row = frames[frame].rows.begin;
    jobs_[frame].pages = pages + (row / page_rows - rows.begin / page_rows) * sizeof(PageId);
    jobs_[frame].first_row = static_cast<std::uint32_t>(row % page_rows);
    jobs_[frame].page_rows = Divisor::of(static_cast<std::uint32_t>(page_rows));
  }
}

kernels::FrameJob Launches::job(std::size_t frame, std::uint64_t tables_address) const {
  kernels::FrameJob job = jobs_[frame];
  job.slices += tables_address;
  job.index += tables_address;
  job.pages += tables_address;
  return job;
}

std::uint32_t Launches::blocks(std::size_t frame) const {
  const std::uint32_t chunks = jobs_[frame].chunk_count;
  return max_blocks_ > 0 && max_blocks_ < chunks ? static_cast<std::uint32_t>(max_blocks_) : chunks;
}

kernels::FrameJob Launches::describe_slices(std::span<const Strip> strips,
                                            std::span<const Strip> partners, const Frame& frame) {
  const std::uint64_t rows = frame.rows.size();
  kernels::FrameJob job{};
  std::vector<kernels::SliceJob> slices;
  std::uint64_t offset = kStampBytes;
  for (std::size_t at = frame.first_slice; at < frame.first_slice + frame.slice_count; ++at) {
    const Strip& strip = strips[at];
    const std::uint32_t word_bytes = std::min(widest_word(strip), widest_word(partners[at]));
    slices.push_back(describe_slice(strip, word_bytes, rows, offset));
    offset += padded_bytes(strip, rows);
    slices.back().first_chunk = job.chunk_count;
    job.chunk_count += (slices.back().words + kernels::kChunkWords - 1) / kernels::kChunkWords;
  }

  while ((job.chunk_count - 1) >> job.index_shift >= kIndexEntriesPerSlice * slices.size()) {
    ++job.index_shift;
  }
  std::vector<std::uint16_t> index;
  std::size_t slice = 0;
  for (std::uint32_t chunk = 0; chunk < job.chunk_count; chunk += 1U << job.index_shift) {
    while (slice + 1 < slices.size() && slices[slice + 1].first_chunk <= chunk) ++slice;
    index.push_back(static_cast<std::uint16_t>(slice));
  }
  job.slices = append(std::as_bytes(std::span(slices)));
  job.index = append(std::as_bytes(std::span(index)));
  return job;
}

// Returns its offset.
std::uint64_t Launches::append(std::span<const std::byte> table) {
  constexpr std::size_t kTableAlignment = alignof(kernels::SliceJob);
  tables_.resize((tables_.size() + kTableAlignment - 1) / kTableAlignment * kTableAlignment);
  tables_.insert(tables_.end(), table.begin(), table.end());
  return tables_.size() - table.size();
}

}  // namespace baton::kv
