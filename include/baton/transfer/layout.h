#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "baton/transfer/error.h"

// libbaton_kv moves paged caches from a prefill worker to a decode worker. docs/transfer.md gives
// its layouts, its protocol and the rules that it keeps.
namespace baton::kv {

using PageId = std::uint32_t;

inline constexpr std::uint64_t kMaxPlanes = 4096;
inline constexpr std::uint64_t kMaxShards = 1024;

// One kind of state of one layer, such as its keys or an indexer's scales. The two sides' planes
// are matched by name and layer. A row is one head of one token, and lies at
//
//   offset + page * page_stride + head * head_stride + token * token_stride
//
// where `head` counts from the shard's first, and `token` from the start of its page.
struct Plane {
  std::string name;
  std::uint64_t layer = 0;  // in the whole model
  std::uint64_t heads = 1;  // in the whole model
  std::uint64_t row_bytes = 0;
  std::uint64_t offset = 0;  // in the pool's memory
  std::uint64_t page_stride = 0;
  std::uint64_t head_stride = 0;
  std::uint64_t token_stride = 0;
  bool optional = false;  // the receiver can do without it, as with a draft layer
};

struct HeadRange {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

// A rank's place among those that serve one request. With DP-attention, tp_size is tp / dp.
struct Shard {
  std::uint64_t tp_rank = 0;
  std::uint64_t tp_size = 1;
  std::uint64_t stage = 0;
  std::uint64_t stages = 1;

  std::uint64_t index() const { return stage * tp_size + tp_rank; }
  std::uint64_t count() const { return stages * tp_size; }

  // Heads are shared out evenly and in order. With more ranks than heads, neighbours hold copies.
  std::uint64_t copies_of(const Plane& plane) const;
  HeadRange heads_of(const Plane& plane) const;
};

// Where one shard keeps its cache. One page number addresses all planes.
struct Layout {
  std::string model;   // names the weights; both sides must agree on it
  std::string format;  // names the element format and any scales outside the pages; the same
  std::uint64_t page_tokens = 0;
  std::uint64_t page_count = 0;
  // The order inside a page is the engine's secret. A row is then one head of a whole page, both
  // sides need the same page size, and a page is sent to its end, with what was left there before.
  bool whole_pages = false;
  Shard shard;
  std::vector<Plane> planes;

  std::uint64_t pages_for(std::uint64_t tokens) const {
    return (tokens + page_tokens - 1) / page_tokens;
  }
  std::uint64_t page_rows() const { return whole_pages ? 1 : page_tokens; }
  std::uint64_t rows_for(std::uint64_t tokens) const {
    return whole_pages ? pages_for(tokens) : tokens;
  }

  // In all planes, for the shard's own heads.
  std::uint64_t bytes_per_row() const;

  // From the start of the plane's first row to the end of its last. The layout has been checked.
  std::uint64_t span_of(const Plane& plane) const;

  // Returns the bytes of memory that it spans, or throws a TransferError that says what is wrong.
  std::uint64_t check() const;
};

}  // namespace baton::kv
