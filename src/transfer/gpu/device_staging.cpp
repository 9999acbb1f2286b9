#include "gpu/device_staging.h"

namespace baton::kv {

DeviceStaging::DeviceStaging(int ordinal, const Options& options)
    : device(Device::get(ordinal)),
      bytes_(SlotPool::bytes_for(kStagingSlots, options.slot_bytes)),
      max_blocks_(options.max_blocks),
      memory_(device, bytes_),
      device_slots_({memory_.address(), bytes_}, kStagingSlots) {
  const Device::Current current(device);
  // If one cannot be made, those before it go while the device is still current.
  std::deque<Copier> copiers;
  while (copiers.size() < kStagingSlots) copiers.emplace_back(device);
  copiers_.swap(copiers);
}

DeviceStaging::~DeviceStaging() {
  const Device::Current current(device, std::nothrow);
  copiers_.clear();
}

SlotPool& DeviceStaging::host_slots() {
  const std::scoped_lock lock(pinning_);
  if (host_slots_) return *host_slots_;
  const PinnedBuffer& pinned = pinned_.emplace(device, bytes_);
  return host_slots_.emplace(Run{address_of(pinned.data()), bytes_}, kStagingSlots);
}

void DeviceStaging::gather(const Burst& burst, const Frame& frame, const SlotPool::Lease& slot) {
  const Launches launches(burst.strips, burst.pages, {&frame, 1}, max_blocks_);
  with_device_slot(burst.route, slot, [&](const SlotPool::Lease& near) {
    Copier& copier = copier_of(near);
    run_and_wait(burst.route, copier, [&] {
      copier.load(launches);
      copier.start(device.gather, launches, 0, near.address(), burst.stamp(frame));
      if (&near == &slot) return;
      check(cuda().cuMemcpyDtoHAsync(to_pointer(slot.address()), near.address(), frame.bytes,
                                     copier.stream().get()),
            "copy a frame");
    });
  });
}

void DeviceStaging::scatter(const Burst& burst, const Frame& frame, const SlotPool::Lease& slot) {
  const Launches launches(burst.strips, burst.pages, {&frame, 1}, max_blocks_);
  with_device_slot(burst.route, slot, [&](const SlotPool::Lease& near) {
    Copier& copier = copier_of(near);
    copier.take_verdict();  // that a failed transfer may have left
    run_and_wait(burst.route, copier, [&] {
      copier.load(launches);
      if (&near != &slot) {
        check(cuda().cuMemcpyHtoDAsync(near.address(), to_pointer(slot.address()), frame.bytes,
                                       copier.stream().get()),
              "copy a frame");
      }
      copier.start(device.scatter, launches, 0, near.address(), burst.stamp(frame));
    });
    if (!copier.take_verdict()) throw_wrong_stamp();
  });
}

void DeviceStaging::run_in_context(const std::function<void()>& work) {
  const Device::Current current(device);
  work();
}

void DeviceStaging::run_and_wait(const Route& route, Copier& copier,
                                 const std::function<void()>& enqueue) const {
  const Device::Current current(device);
  const Pin pin(route.transfer);
  try {
    enqueue();
    // Our kernels wait for no peer. A blocking call would spin on a core behind a long model step.
    poll_until([&] { return copier.stream().is_idle(); }, [](Clock::time_point) {});
  } catch (...) {
    copier.stream().drain();
    throw;
  }
}

void DeviceStaging::with_device_slot(const Route& route, const SlotPool::Lease& slot,
                                     const std::function<void(const SlotPool::Lease&)>& step) {
  if (slot.is_of(device_slots_)) return step(slot);
  step(take_slot(device_slots_, route));
}

std::unique_ptr<Staging> make_device_staging(int device, const Options& options) {
  return std::make_unique<DeviceStaging>(device, options);
}

}  // namespace baton::kv
