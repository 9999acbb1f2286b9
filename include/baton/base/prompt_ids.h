#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/ids.h"

namespace baton {

// A stretch of a prompt's ids. The turns of a conversation share the segments of its history, so
// what follows from the ids is worked out once and kept here. Safe from many threads at once.
class IdSegment {
 public:
  // What the segment adds to a chain of block hashes.
  struct Hashes {
    std::vector<std::uint64_t> blocks;
    std::optional<std::uint64_t> opening;  // the content of the chain's first block
    std::vector<TokenId> last_block;       // which the next segment may have to complete
  };
  using MakeHashes = std::function<Hashes(std::span<const TokenId>)>;

  // There is at least one id.
  explicit IdSegment(std::vector<TokenId> ids);

  // About what a segment of that many ids takes, with its hashes.
  static std::size_t bytes_for(std::size_t ids);

  std::size_t size() const { return size_; }
  // It may have to read them back from their JSON.
  std::vector<TokenId> copy_ids() const;
  // Each id in decimal, with a comma after it. From then on the ids are kept only in this form,
  // which is all that a next turn needs.
  std::string_view json() const;
  // `context` stands for all that comes before the segment. For each block size, the hashes of the
  // latest context are kept, and `make` is called for any other.
  std::shared_ptr<const Hashes> hashes(std::size_t block_size, std::uint64_t context,
                                       const MakeHashes& make) const;

 private:
  struct Kept {
    std::uint64_t context = 0;
    std::shared_ptr<const Hashes> hashes;
  };

  const std::size_t size_;
  mutable std::mutex mutex_;
  mutable std::vector<TokenId> ids_;  // until there is `json_`
  mutable std::string json_;
  mutable std::map<std::size_t, Kept> kept_;  // by block size
};

// A prompt's ids. A copy shares its segments.
class PromptIds {
 public:
  using Segment = std::shared_ptr<const IdSegment>;

  PromptIds() = default;
  explicit PromptIds(std::vector<TokenId> ids) { append(std::move(ids)); }

  void append(std::vector<TokenId> ids);
  void append(Segment segment);
  void append(const PromptIds& more);

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::span<const Segment> segments() const { return segments_; }
  std::vector<TokenId> to_vector() const;
  // A JSON list, in pieces that last as long as the segments. The first call takes time for each
  // new id, so it is not for an event loop.
  std::vector<std::string_view> json() const;

 private:
  std::vector<Segment> segments_;
  std::size_t size_ = 0;
};

}  // namespace baton
