#pragma once

#include <cstdint>

// What the host tells the kernels. A frame is a stamp and then its slices, each
// from a multiple of 128 bytes. A slice is its rows in order, and a row is its heads in order.
//
// Addresses are numbers here, since the host must never follow them.

#ifdef __CUDACC__
#define BATON_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define BATON_HOST_DEVICE inline
#endif

namespace baton::kv::kernels {

inline constexpr std::uint32_t kBlockThreads = 256;
// A thread has this many loads in flight before its first store.
inline constexpr std::uint32_t kWordsPerThread = 4;
// What a block copies at a time.
inline constexpr std::uint32_t kChunkWords = kBlockThreads * kWordsPerThread;
// Hopper reaches its bandwidth with some 16 KiB in flight on each SM. Four blocks have 64, which
// leaves room for those that are still looking up pages, and allows 64 registers.
inline constexpr std::uint32_t kBlocksPerSm = 4;

inline constexpr const char* kGatherName = "baton_gather";
inline constexpr const char* kScatterName = "baton_scatter";
inline constexpr const char* kCopyName = "baton_copy";

// Divides numbers below 2^31 with a multiplication and a shift, since a GPU has no divider.
struct Divisor {
  std::uint32_t value;
  std::uint32_t magic;
  std::uint32_t shift;

  static constexpr Divisor of(std::uint32_t value) {
    std::uint32_t shift = 0;
    while ((std::uint64_t{1} << shift) < value) ++shift;
    const std::uint64_t magic = (((std::uint64_t{1} << shift) - value) << 32) / value + 1;
    return {value, static_cast<std::uint32_t>(magic), shift};
  }

  // Returns the quotient, and leaves the remainder in `number`.
  BATON_HOST_DEVICE std::uint32_t divide(std::uint32_t& number) const {
    const auto high = static_cast<std::uint32_t>((std::uint64_t{number} * magic) >> 32);
    const std::uint32_t quotient = (high + number) >> shift;
    number -= quotient * value;
    return quotient;
  }
};

struct alignas(16) Word16 {
  std::uint64_t low;
  std::uint64_t high;
};

// Neighbouring heads of one plane.
struct alignas(16) SliceJob {
  std::uint64_t address;  // of its first head, in the first row of page 0
  std::uint64_t page_stride;
  std::uint64_t row_stride;
  std::uint64_t head_stride;
  std::uint32_t frame_offset;
  std::uint32_t word_bytes;  // 16, 4 or 1: the most that its addresses are all multiples of
  std::uint32_t words;
  std::uint32_t first_chunk;  // chunks are counted through the whole frame
  Divisor head_words;
  Divisor heads;
};

struct FrameJob {
  // Gather writes it. Scatter writes no page unless it finds it, so a frame that was not gathered
  // for this very place is harmless.
  Word16 stamp;
  std::uint64_t frame;
  std::uint64_t slices;   // of its SliceJobs
  std::uint64_t index;    // of 16-bit numbers: the slice of every (1 << index_shift)th chunk
  std::uint64_t pages;    // of the 32-bit page numbers that hold the frame's rows
  std::uint64_t verdict;  // of 32 bits, where scatter writes 1 if it found the stamp
  std::uint32_t index_shift;
  std::uint32_t chunk_count;
  std::uint32_t first_row;  // in the first page
  Divisor page_rows;
};

// A frame that goes from one pool straight into another. The two jobs have the same slices, words
// and chunks, and neither has a stamp or a slot.
struct CopyJob {
  FrameJob from;
  FrameJob to;
};

// A thread's place in the grid.
struct ThreadPlace {
  std::uint32_t thread;
  std::uint32_t block;
  std::uint32_t blocks;
};

}  // namespace baton::kv::kernels
