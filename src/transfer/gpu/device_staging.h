#pragma once

#include <deque>

#include "gpu/copier.h"
#include "staging/staging.h"

namespace baton::kv {

// All the memory that one end takes of one GPU, but for NCCL's own. Each slot on the device comes
// with a Copier. A frame reaches a pinned slot by way of a device slot and a copy engine, since a
// kernel that crossed the PCIe bus would keep its blocks from the model for far longer.
class DeviceStaging final : public Staging {
 public:
  DeviceStaging(int ordinal, const Options& options);
  ~DeviceStaging() override;

  SlotPool& host_slots() override;
  SlotPool& near_slots() override { return device_slots_; }
  void gather(const Burst& burst, const Frame& frame, const SlotPool::Lease& slot) override;
  void scatter(const Burst& burst, const Frame& frame, const SlotPool::Lease& slot) override;
  void run_in_context(const std::function<void()>& work) override;
  std::string pci_address() const override { return device.pci_address; }

  Copier& copier_of(const SlotPool::Lease& slot) { return copiers_[slot.index()]; }
  // Has `enqueue` put work on the copier's stream, and keeps the transfer's pages pinned until that
  // has finished, even if it throws.
  void run_and_wait(const Route& route, Copier& copier, const std::function<void()>& enqueue) const;

  Device& device;

 private:
  // Calls `step` with a slot on the device: `slot` itself, or one more.
  void with_device_slot(const Route& route, const SlotPool::Lease& slot,
                        const std::function<void(const SlotPool::Lease&)>& step);

  std::uint64_t bytes_;
  std::uint64_t max_blocks_;
  DeviceBuffer memory_;
  SlotPool device_slots_;
  std::deque<Copier> copiers_;
  std::mutex pinning_;  // Host slots are made when they are first needed.
  std::optional<PinnedBuffer> pinned_;
  std::optional<SlotPool> host_slots_;
};

// For a pool on a GPU.
inline DeviceStaging& device_staging(Stagings& stagings, const Pool& pool) {
  return static_cast<DeviceStaging&>(stagings.of(pool));
}

}  // namespace baton::kv
