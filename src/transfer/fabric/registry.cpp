#include "fabric/registry.h"

#include <algorithm>

namespace baton::kv {
namespace {

constexpr std::size_t kSpareKeys = 2;

// Planes that overlap, as a page's keys and values do, lie in one allocation. Others may not.
std::vector<Run> extents_of(const Pool& pool) {
  std::vector<Run> planes;
  for (const Plane& plane : pool.layout().planes) {
    planes.push_back({pool.memory().address() + plane.offset, pool.layout().span_of(plane)});
  }
  std::ranges::sort(planes, {}, &Run::address);
  std::vector<Run> extents;
  for (const Run& plane : planes) {
    if (extents.empty() || !extents.back().holds({plane.address, 1})) extents.push_back(plane);
    Run& last = extents.back();
    last.bytes = std::max(last.bytes, plane.address - last.address + plane.bytes);
  }
  return extents;
}

}  // namespace

Registry::Registry(std::shared_ptr<const Nic> nic, const Pool& pool, bool stays, Staging& staging,
                   Link::Side side)
    : nic_(std::move(nic)),
      staging_(staging),
      side_(side),
      device_(pool.memory().device()),
      extents_(extents_of(pool)),
      slots_(&staging.near_slots()) {
  const auto make_first_keys = [&] {
    spares_.push_back(make_keys());
    make_spares();
  };
  try {
    if (stays && (!device_ || nic_->reaches_gpus())) make_first_keys();
  } catch (const TransferError&) {
    spares_.clear();  // as when the driver lacks GPUDirect RDMA, or little memory may be locked
  }
  if (spares_.empty()) {
    device_.reset();
    extents_.clear();
    slots_ = &staging.host_slots();
    make_first_keys();
  }
  if (side == Link::Side::receiver) return;
  if (spares_[0]->slots.window().key == spares_[1]->slots.window().key) {
    throw TransferError(
        "libfabric caches keys, so they would outlive their offers; set "
        "FI_MR_CACHE_MAX_COUNT=0");
  }
}

std::shared_ptr<const Keys> Registry::grant(std::uint64_t peer_epoch) {
  if (auto keys = granted_.find(peer_epoch)) return keys;
  std::unique_lock lock(mutex_);
  std::shared_ptr<const Keys> keys;
  if (!spares_.empty()) {
    keys = std::move(spares_.back());
    spares_.pop_back();
  }
  lock.unlock();
  return granted_.add(peer_epoch, keys ? keys : make_keys());
}

void Registry::make_spares() {
  std::unique_lock lock(mutex_);
  while (side_ == Link::Side::sender && spares_.size() < kSpareKeys) {
    lock.unlock();
    std::shared_ptr<const Keys> keys = make_keys();
    lock.lock();
    spares_.push_back(std::move(keys));
  }
}

std::shared_ptr<const Keys> Registry::make_keys() const {
  const auto access = side_ == Link::Side::sender ? Registration::Access::read_by_peers
                                                  : Registration::Access::written_by_our_reads;
  std::shared_ptr<Keys> keys;
  staging_.run_in_context([&] {
    keys = std::make_shared<Keys>(Keys{{}, {nic_, slots_->memory(), device_, access}});
    for (const Run& extent : extents_) keys->pages.emplace_back(nic_, extent, device_, access);
  });
  return keys;
}

}  // namespace baton::kv
