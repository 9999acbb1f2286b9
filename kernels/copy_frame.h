#pragma once

#include "frame_job.h"

// The kernels' bodies. They use no shared memory, barrier or shuffle, and reach memory only through
// `Memory::load` and `Memory::store`, so that tests can run them on the CPU one thread at a time.
//
// Neighbouring threads take neighbouring words of the frame, and each works out where its words lie
// in the pool. Every block thus has the same work, whatever the sizes of pages and rows.
namespace baton::kv::kernels {

enum class Direction { gather, scatter };

template <class Memory, class Word>
BATON_HOST_DEVICE std::uint64_t locate(const FrameJob& job, const SliceJob& slice,
                                       std::uint32_t word) {
  std::uint32_t head = slice.head_words.divide(word);
  std::uint32_t row = job.first_row + slice.heads.divide(head);
  const std::uint32_t page_index = job.page_rows.divide(row);
  const auto page =
      Memory::template load<std::uint32_t>(job.pages + page_index * sizeof(std::uint32_t));
  return slice.address + page * slice.page_stride + row * slice.row_stride +
         head * slice.head_stride + word * sizeof(Word);
}

template <class Memory, Direction direction, class Word>
BATON_HOST_DEVICE void copy_slice(const FrameJob& job, const SliceJob& slice, ThreadPlace place) {
  constexpr bool kGathers = direction == Direction::gather;
  const std::uint64_t packed = job.frame + slice.frame_offset;
  for (std::uint32_t first = place.block_x * kChunkWords + place.thread; first < slice.words;
       first += place.blocks_x * kChunkWords) {
    std::uint64_t from[kWordsPerThread];
    std::uint64_t to[kWordsPerThread];
    Word values[kWordsPerThread];
    for (std::uint32_t i = 0; i < kWordsPerThread; ++i) {
      // Past the end it loads the first word again, since a branch would part the loads.
      const std::uint32_t next = first + i * kBlockThreads;
      const std::uint32_t word = next < slice.words ? next : first;
      const std::uint64_t in_pool = locate<Memory, Word>(job, slice, word);
      const std::uint64_t in_frame = packed + word * sizeof(Word);
      from[i] = kGathers ? in_pool : in_frame;
      to[i] = kGathers ? in_frame : in_pool;
    }
    for (std::uint32_t i = 0; i < kWordsPerThread; ++i) {
      values[i] = Memory::template load<Word>(from[i]);
    }
    for (std::uint32_t i = 0; i < kWordsPerThread; ++i) {
      if (first + i * kBlockThreads < slice.words) Memory::store(to[i], values[i]);
    }
  }
}

template <class Memory, Direction direction>
BATON_HOST_DEVICE void copy_slices(const FrameJob& job, ThreadPlace place) {
  for (std::uint32_t index = place.block_y; index < job.slice_count; index += place.blocks_y) {
    const auto slice = Memory::template load<SliceJob>(job.slices + index * sizeof(SliceJob));
    if (slice.word_bytes == sizeof(Word16)) {
      copy_slice<Memory, direction, Word16>(job, slice, place);
    } else if (slice.word_bytes == sizeof(std::uint32_t)) {
      copy_slice<Memory, direction, std::uint32_t>(job, slice, place);
    } else {
      copy_slice<Memory, direction, std::uint8_t>(job, slice, place);
    }
  }
}

BATON_HOST_DEVICE bool is_first(ThreadPlace place) {
  return place.thread == 0 && place.block_x == 0 && place.block_y == 0;
}

template <class Memory>
BATON_HOST_DEVICE void gather(const FrameJob& job, ThreadPlace place) {
  if (is_first(place)) Memory::store(job.frame, job.stamp);
  copy_slices<Memory, Direction::gather>(job, place);
}

template <class Memory>
BATON_HOST_DEVICE void scatter(const FrameJob& job, ThreadPlace place) {
  const auto found = Memory::template load<Word16>(job.frame);
  if (found.low != job.stamp.low || found.high != job.stamp.high) return;
  if (is_first(place)) Memory::store(job.verdict, std::uint32_t{1});
  copy_slices<Memory, Direction::scatter>(job, place);
}

}  // namespace baton::kv::kernels
