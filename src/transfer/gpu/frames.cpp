#include "gpu/frames.h"

#include <algorithm>
#include <utility>

namespace baton::kv {
namespace {

using kernels::Divisor;

constexpr std::uint64_t kAlignment = 128;  // a line of the GPU's cache
constexpr std::uint64_t kStampBytes = kAlignment;
// At most, which bounds the tables whatever the size of a slot.
constexpr std::uint64_t kIndexEntriesPerSlice = 32;

std::uint64_t padded_bytes(const Strip& strip, std::uint64_t rows) {
  return (strip.bytes_per_row() * rows + kAlignment - 1) / kAlignment * kAlignment;
}

// The most rows that surely fit, however their slices are padded.
std::uint64_t rows_that_fit(std::uint64_t bytes_per_row, std::size_t slices, std::uint64_t slot) {
  const std::uint64_t overhead = kStampBytes + slices * (kAlignment - 1);
  return slot > overhead ? (slot - overhead) / bytes_per_row : 0;
}

kernels::SliceJob describe_slice(Strip strip, std::uint64_t rows, std::uint64_t frame_offset) {
  if (strip.head_stride == strip.row_bytes) {
    strip.row_bytes *= std::exchange(strip.heads, 1);
    strip.head_stride = 0;
  }
  const std::uint64_t all =
      strip.address | strip.row_bytes | strip.page_stride | strip.row_stride | strip.head_stride;
  const std::uint32_t word_bytes = all % 16 == 0 ? 16 : all % 4 == 0 ? 4 : 1;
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

std::vector<Frame> cut_frames(std::span<const Strip> strips, RowRange rows, std::uint64_t page_rows,
                              std::uint64_t slot_bytes) {
  std::vector<Frame> frames;
  for (std::size_t first = 0, count = 0; first < strips.size(); first += count) {
    // A frame takes all slices if a page of each fits, and else as many as do.
    std::uint64_t bytes_per_row = strips[first].bytes_per_row();
    for (count = 1; first + count < strips.size(); ++count) {
      const std::uint64_t more = bytes_per_row + strips[first + count].bytes_per_row();
      if (rows_that_fit(more, count + 1, slot_bytes) < std::min(page_rows, rows.size())) break;
      bytes_per_row = more;
    }
    std::uint64_t step = rows_that_fit(bytes_per_row, count, slot_bytes);
    if (step == 0) {
      throw TransferError("a row of " + std::to_string(bytes_per_row) +
                          " bytes does not fit a staging slot of " + std::to_string(slot_bytes));
    }
    if (step > page_rows && step < rows.size()) step -= step % page_rows;

    for (std::uint64_t begin = rows.begin; begin < rows.end; begin += step) {
      Frame frame{first, count, {begin, std::min(begin + step, rows.end)}, kStampBytes};
      for (const Strip& strip : strips.subspan(first, count)) {
        frame.bytes += padded_bytes(strip, frame.rows.size());
      }
      frames.push_back(frame);
    }
  }
  return frames;
}

Launches::Launches(std::span<const Strip> strips, const PageList& page_list,
                   std::span<const Frame> frames, std::uint64_t max_blocks)
    : max_blocks_(max_blocks) {
  const Frame* previous = nullptr;
  for (const Frame& frame : frames) {
    const bool is_alike = previous != nullptr && previous->first_slice == frame.first_slice &&
                          previous->rows.size() == frame.rows.size();
    jobs_.push_back(is_alike ? jobs_.back()
                             : describe_slices(strips.subspan(frame.first_slice, frame.slice_count),
                                               frame.rows.size()));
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

kernels::FrameJob Launches::describe_slices(std::span<const Strip> strips, std::uint64_t rows) {
  kernels::FrameJob job{};
  std::vector<kernels::SliceJob> slices;
  std::uint64_t offset = kStampBytes;
  for (const Strip& strip : strips) {
    slices.push_back(describe_slice(strip, rows, offset));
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
