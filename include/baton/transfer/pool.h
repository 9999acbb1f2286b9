#pragma once

#include "baton/transfer/layout.h"
#include "baton/transfer/memory.h"

namespace baton::kv {

// One shard's cache: a layout that has been checked, and the memory that it lies in. Copies are
// cheap, and share both.
class Pool {
 public:
  class Weak;

  // These throw a TransferError that says what is wrong.
  Pool(Layout layout, std::shared_ptr<const Memory> memory);
  static Pool allocate(Layout layout, std::optional<int> device = std::nullopt);

  const Layout& layout() const { return shared_->layout; }
  const Memory& memory() const { return *shared_->memory; }

  // Changes when an engine maps new GPU memory under the planes, as vLLM does when it wakes up.
  std::uint64_t generation() const;

  // These copy the rows of the tokens [begin, end) of the prompt that lies in `pages`. In `packed`
  // they follow each other by plane, then by token, and then by the shard's own heads.
  void read_tokens(std::span<const PageId> pages, std::uint64_t begin, std::uint64_t end,
                   std::span<std::byte> packed) const;
  void write_tokens(std::span<const PageId> pages, std::uint64_t begin, std::uint64_t end,
                    std::span<const std::byte> packed) const;

 private:
  std::vector<Run> locate(std::span<const PageId> pages, std::uint64_t begin, std::uint64_t end,
                          std::uint64_t packed_size) const;

  struct Shared {
    Layout layout;
    std::shared_ptr<const Memory> memory;
  };

  explicit Pool(std::shared_ptr<const Shared> shared) : shared_(std::move(shared)) {}

  std::shared_ptr<const Shared> shared_;
};

// Names a pool and all its copies, without keeping them.
class Pool::Weak {
 public:
  explicit Weak(const Pool& pool) : shared_(pool.shared_) {}

  std::optional<Pool> lock() const {
    auto shared = shared_.lock();
    return shared ? std::optional(Pool(std::move(shared))) : std::nullopt;
  }
  bool operator<(const Weak& other) const { return shared_.owner_before(other.shared_); }

 private:
  std::weak_ptr<const Shared> shared_;
};

}  // namespace baton::kv
