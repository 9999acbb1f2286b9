#pragma once

#include <cstddef>

#include "frame_job.h"

// The kernels' bodies. They use no shared memory, barrier or shuffle, and reach memory only through
// `Memory::load` and `Memory::store`, so that tests can run them on the CPU one thread at a time.
//
// Neighbouring threads take neighbouring words of the frame, and each works out where its words lie
// in the pool. Every block thus copies one chunk, whatever the sizes of pages and rows.
namespace baton::kv::kernels {

// The two kinds of place that a slice's words can be in.
template <class Memory>
struct InPool {
  const FrameJob& job;
  const SliceJob& slice;

  BATON_HOST_DEVICE std::uint64_t locate(std::uint32_t word, std::uint32_t word_bytes) const {
    std::uint32_t head = slice.head_words.divide(word);
    std::uint32_t row = job.first_row + slice.heads.divide(head);
    const std::uint32_t page_index = job.page_rows.divide(row);
    const auto page =
        Memory::template load<std::uint32_t>(job.pages + page_index * sizeof(std::uint32_t));
    return slice.address + page * slice.page_stride + row * slice.row_stride +
           head * slice.head_stride + std::uint64_t{word} * word_bytes;
  }
};

struct InFrame {
  std::uint64_t start;

  BATON_HOST_DEVICE std::uint64_t locate(std::uint32_t word, std::uint32_t word_bytes) const {
    return start + std::uint64_t{word} * word_bytes;
  }
};

template <class Memory, class Word, class From, class To>
BATON_HOST_DEVICE void copy_words(From source, To target, std::uint32_t first,
                                  std::uint32_t words) {
  std::uint64_t from[kWordsPerThread];
  std::uint64_t to[kWordsPerThread];
  Word values[kWordsPerThread];
  for (std::uint32_t i = 0; i < kWordsPerThread; ++i) {
    // Past the end it loads the first word again, since a branch would part the loads.
    const std::uint32_t next = first + i * kBlockThreads;
    const std::uint32_t word = next < words ? next : first;
    from[i] = source.locate(word, sizeof(Word));
    to[i] = target.locate(word, sizeof(Word));
  }
  for (std::uint32_t i = 0; i < kWordsPerThread; ++i) {
    values[i] = Memory::template load<Word>(from[i]);
  }
  for (std::uint32_t i = 0; i < kWordsPerThread; ++i) {
    if (first + i * kBlockThreads < words) Memory::store(to[i], values[i]);
  }
}

// One thread's part of one chunk.
template <class Memory, class From, class To>
BATON_HOST_DEVICE void copy_chunk(From source, To target, const SliceJob& slice,
                                  std::uint32_t chunk, std::uint32_t thread) {
  const std::uint32_t first = (chunk - slice.first_chunk) * kChunkWords + thread;
  if (first >= slice.words) return;
  if (slice.word_bytes == sizeof(Word16)) {
    copy_words<Memory, Word16>(source, target, first, slice.words);
  } else if (slice.word_bytes == sizeof(std::uint32_t)) {
    copy_words<Memory, std::uint32_t>(source, target, first, slice.words);
  } else {
    copy_words<Memory, std::uint8_t>(source, target, first, slice.words);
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

BATON_HOST_DEVICE bool is_first(ThreadPlace place) {
  return place.thread == 0 && place.block == 0;
}

template <class Memory>
BATON_HOST_DEVICE void gather(const FrameJob& job, ThreadPlace place) {
  if (is_first(place)) Memory::store(job.frame, job.stamp);
  for (std::uint32_t chunk = place.block; chunk < job.chunk_count; chunk += place.blocks) {
    const SliceJob slice = find_slice<Memory>(job, chunk);
    copy_chunk<Memory>(InPool<Memory>{job, slice}, InFrame{job.frame + slice.frame_offset}, slice,
                       chunk, place.thread);
  }
}

template <class Memory>
BATON_HOST_DEVICE void scatter(const FrameJob& job, ThreadPlace place) {
  const auto found = Memory::template load<Word16>(job.frame);
  if (found.low != job.stamp.low || found.high != job.stamp.high) return;
  if (is_first(place)) Memory::store(job.verdict, std::uint32_t{1});
  for (std::uint32_t chunk = place.block; chunk < job.chunk_count; chunk += place.blocks) {
    const SliceJob slice = find_slice<Memory>(job, chunk);
    copy_chunk<Memory>(InFrame{job.frame + slice.frame_offset}, InPool<Memory>{job, slice}, slice,
                       chunk, place.thread);
  }
}

template <class Memory>
BATON_HOST_DEVICE void copy(const CopyJob& job, ThreadPlace place) {
  for (std::uint32_t chunk = place.block; chunk < job.to.chunk_count; chunk += place.blocks) {
    const SliceJob from = find_slice<Memory>(job.from, chunk);
    const SliceJob to = find_slice<Memory>(job.to, chunk);
    copy_chunk<Memory>(InPool<Memory>{job.from, from}, InPool<Memory>{job.to, to}, to, chunk,
                       place.thread);
  }
}

}  // namespace baton::kv::kernels
