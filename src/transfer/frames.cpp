#include "frames.h"

#include <algorithm>

namespace baton::kv {
namespace {

constexpr std::uint64_t kLineBytes = 128;  // of the GPU's cache

// The most rows that surely fit, however their slices are padded.
std::uint64_t rows_that_fit(std::uint64_t bytes_per_row, std::size_t slices, std::uint64_t slot) {
  const std::uint64_t overhead = kStampBytes + slices * (kLineBytes - 1);
  return slot > overhead ? (slot - overhead) / bytes_per_row : 0;
}

}  // namespace

std::uint64_t padded_bytes(const Strip& strip, std::uint64_t rows) {
  return (strip.bytes_per_row() * rows + kLineBytes - 1) / kLineBytes * kLineBytes;
}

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

}  // namespace baton::kv
