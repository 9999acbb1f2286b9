#pragma once

#include <cstddef>

#include "frame_job.h"

// The kernels' bodies. They use no shared memory, barrier or shuffle, and reach memory only through
// `Memory::load` and `Memory::store`, so that tests can run them on the CPU one thread at a time.
//
// Neighbouring threads take neighbouring words of the frame, and each works out where its words lie
// in the pool. Every block thus copies one chunk, whatever the sizes of pages and rows.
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
BATON_HOST_DEVICE void copy_words(const FrameJob& job, const SliceJob& slice, std::uint32_t first) {
  constexpr bool kGathers = direction == Direction::gather;
  const std::uint64_t packed = job.frame + slice.frame_offset;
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

// A frame takes microseconds, so each load that waits for another counts. The index mostly names
// the slice itself, and otherwise one shortly before it.
template <class Memory>
BATON_HOST_DEVICE SliceJob find_slice(const FrameJob& job, std::uint32_t chunk) {
  const std::uint64_t entry = job.index + (chunk >> job.index_shift) * sizeof(std::uint16_t);
  std::uint64_t at = job.slices + Memory::template load<std::uint16_t>(entry) * sizeof(SliceJob);
  for (;; at += sizeof(SliceJob)) {
    const auto slice = Memory::template load<SliceJob>(at);
    if ((chunk - slice.first_chunk) * kChunkWords < slice.words) return slice;
  }
}

template <class Memory, Direction direction>
BATON_HOST_DEVICE void copy_slices(const FrameJob& job, ThreadPlace place) {
  for (std::uint32_t chunk = place.block; chunk < job.chunk_count; chunk += place.blocks) {
    const SliceJob slice = find_slice<Memory>(job, chunk);
    const std::uint32_t first = (chunk - slice.first_chunk) * kChunkWords + place.thread;
    if (first >= slice.words) continue;
    if (slice.word_bytes == sizeof(Word16)) {
      copy_words<Memory, direction, Word16>(job, slice, first);
    } else if (slice.word_bytes == sizeof(std::uint32_t)) {
      copy_words<Memory, direction, std::uint32_t>(job, slice, first);
    } else {
      copy_words<Memory, direction, std::uint8_t>(job, slice, first);
    }
  }
}

BATON_HOST_DEVICE bool is_first(ThreadPlace place) {
  return place.thread == 0 && place.block == 0;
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
