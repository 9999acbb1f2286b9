#pragma once

#include "baton/transfer/transfer.h"

#include "oracle.h"

namespace baton::kv::test {

inline constexpr const char* kSecret = "a secret for the tests";
// What `outcome` and `Group::take` return when all is well.
inline constexpr const char* kOk = "ok";

// One transfer on each shard of a group.
using Transfers = std::vector<Transfer>;

// Waits until all are released. Returns kOk, the first failure's cause, or that one hangs.
std::string outcome(std::span<const Transfer> transfers);
// Waits until none is waiting for its peer.
void await_match(std::span<const Transfer> transfers);

// As vLLM's cache is: mapped by its owner, and shared as a file. Only in a build for GPUs.
std::shared_ptr<Memory> allocate_driver_mapped(std::uint64_t bytes, int device);
// Maps new memory at its addresses, as vLLM does when it wakes from sleep.
void replace_driver_mapped(const Memory& memory);

struct Placement {
  std::vector<int> devices;  // taken in turn; none for host memory
  // Ranks whose caches are equal get one memory, so that a long prompt fits a small machine.
  bool share_copies = false;
  // Nothing is poisoned, so that most of a huge pool is never touched.
  bool sparse = false;
  std::shared_ptr<Memory> (*allocate_on_device)(std::uint64_t, int) = Memory::allocate_on_device;
};

// The poisoned pools of all shards of one side.
class Group {
 public:
  explicit Group(const Shape& shape, const Placement& placement = {});

  const Shape& shape() const { return shape_; }
  const std::vector<Pool>& pools() const { return pools_; }

  void write(const Prompt& prompt);
  // Returns kOk if the pools hold the prompt and nothing else, and poisons them again.
  std::string take(const Prompt& prompt);
  // The same, but the prompt's rows may hold anything.
  std::string wipe(const Prompt& prompt);
  std::string check_untouched() { return wipe({}); }

  // With the pages set, and nothing ready.
  Transfers offer(Sender& sender, std::uint64_t room, const Prompt& prompt) const;
  // Ready and sealed too. Each shard's metadata names it.
  Transfers offer_all(Sender& sender, std::uint64_t room, const Prompt& prompt) const;
  Transfers expect(Receiver& receiver, const std::vector<Peer>& senders, std::uint64_t room,
                   const Prompt& prompt) const;

 private:
  struct Image {
    Oracle oracle;
    std::shared_ptr<Memory> memory;
  };

  using Edit = std::function<void(const Oracle&, std::span<std::byte>)>;
  void edit(const Edit& change);
  std::string clear(const Prompt& prompt, bool must_match);

  Shape shape_;
  bool sparse_;
  std::vector<Image> images_;
  std::vector<Pool> pools_;
};

void finish(Transfers& offers, std::uint64_t tokens);

}  // namespace baton::kv::test
