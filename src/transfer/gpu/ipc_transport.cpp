// The receiver maps the sender's pool, and one kernel reads its pages into ours. If the sender
// gives its pages up meanwhile, the copy may be wrong, but then no Seal follows.

#include <fstream>

#include "checks.h"
#include "gpu/device_staging.h"
#include "gpu/ipc_memory.h"
#include "shared_map.h"
#include "transports/mailbox.h"
#include "transports/transport.h"
#include "wire/secret.h"

namespace baton::kv {
namespace {

using PeerPool = std::deque<MappedAllocation>;
// By our device, and the sender's number for the pool.
using PeerPools = WeakMap<std::pair<const Device*, std::uint64_t>, PeerPool>;

// The same in all containers of a host.
std::string boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

class IpcOutlet final : public MappedOutlet {
 public:
  IpcOutlet(const Device& device, std::shared_ptr<const IpcTerms> pool)
      : device_(device), pool_(std::move(pool)) {}

  Message await_opening(Route& route) override {
    while (true) {
      Message message = route.link.receive();
      if (!std::holds_alternative<Share>(message)) return message;
      const auto share = Link::expect_type<Share>(std::move(message), route.id);
      require_within("the allocation", share.allocation, 0, pool_->allocations.size() - 1);
      const Pin pin(route.transfer);
      // If it does not arrive, the receiver objects to this transport.
      Mailbox::post(route.link, route.id,
                    export_as_file(device_, pool_->allocations[share.allocation]).get());
      route.link.send(share);
    }
  }

 private:
  const Device& device_;
  std::shared_ptr<const IpcTerms> pool_;
};

class IpcInlet final : public Inlet {
 public:
  IpcInlet(DeviceStaging& staging, PeerPools& pools, std::uint64_t max_blocks)
      : staging_(staging), pools_(pools), max_blocks_(max_blocks) {}

  void open(Route& route, const Terms& peer) override {
    if (route.slices.empty()) return;
    const std::pair key(&staging_.device, peer.ipc.pool);
    source_ = pools_.find(key);
    if (!source_) source_ = pools_.add(key, map(route, peer.ipc.allocations));
    // Not for long, since an engine that gives its cache up wants the memory back.
    route.link.keep(source_, std::chrono::seconds(30));
    strips_ = route.peer_strips;
    for (std::size_t slice = 0; slice < strips_.size(); ++slice) {
      const Plane& plane = route.peer.planes[route.slices[slice].sender_plane];
      strips_[slice].address += locate({plane.offset, route.peer.span_of(plane)}) - plane.offset;
    }
  }

  void receive(Route& route, const PageList& pages, const Chunk& chunk, const Data& data) override {
    const Burst burst(route, pages, chunk);
    const std::span<const Strip> sources = chunk.of(strips_);
    const Launches from(sources, PeerPages(route, data).list(), burst.frames, max_blocks_,
                        burst.strips);
    const Launches to(burst.strips, pages, burst.frames, max_blocks_, sources);
    {
      // Only for the stream and the tables that come with it.
      const SlotPool::Lease slot = take_slot(staging_.near_slots(), route);
      Copier& copier = staging_.copier_of(slot);
      staging_.run_and_wait(route, copier, [&] {
        copier.load(from, to);
        for (std::size_t frame = 0; frame < burst.frames.size(); ++frame) {
          copier.start_copy(from, to, frame);
        }
      });
    }
    route.link.send(Taken{route.id});
  }

 private:
  std::shared_ptr<PeerPool> map(Route& route, const std::vector<Allocation>& allocations) const {
    require_within("the number of the peer's allocations", allocations.size(), 1, kMaxPlanes);
    const Mailbox mailbox(route.link, route.id);
    auto mapped = std::make_shared<PeerPool>();
    for (const Allocation& allocation : allocations) {
      const bool is_file = allocation.handle.empty();
      if (is_file) {
        route.link.send(Share{route.id, mapped->size()});
        route.link.receive_as<Share>(route.id);
      }
      try {
        if (!is_file) {
          mapped->emplace_back(staging_.device, allocation);
        } else if (const std::optional<Descriptor> file = mailbox.collect()) {
          mapped->emplace_back(staging_.device, allocation, *file);
        } else {
          throw TransferError("prefill is in another network namespace");
        }
      } catch (const TransferError& error) {
        throw Unusable(error.what());
      }
    }
    return mapped;
  }

  std::uint64_t locate(Run theirs) const {
    for (const MappedAllocation& allocation : *source_) {
      if (const auto ours = allocation.find(theirs)) return *ours;
    }
    throw TransferError("the peer's planes lie outside its allocations");
  }

  DeviceStaging& staging_;
  PeerPools& pools_;
  std::uint64_t max_blocks_;
  std::shared_ptr<PeerPool> source_;
  std::vector<Strip> strips_;  // where each slice lies in it
};

class IpcTransport final : public Transport {
 public:
  explicit IpcTransport(End& end) : end_(end) {}

  void prepare(const Pool& pool) override {
    if (end_.side == Link::Side::sender) share(pool);
  }

  std::unique_ptr<Inlet> propose(const Link&, const Pool& pool, Expect& expect) override {
    expect.terms.ipc.host = host_;
    return std::make_unique<IpcInlet>(device_staging(end_.stagings, pool), peer_pools_,
                                      end_.options.max_blocks);
  }

  std::unique_ptr<Outlet> accept(const Route& route, const Terms& peer, Accept& answer) override {
    if (peer.ipc.host != host_) throw TransferError("decode is on another host");
    const Pin pin(route.transfer);
    const std::shared_ptr<const IpcTerms> shared = share(route.pool);
    answer.terms.ipc = *shared;
    answer.layout = with_addresses(route.pool);
    return std::make_unique<IpcOutlet>(device_of(route.pool), shared);
  }

  void tidy(Clock::time_point) override {
    own_pools_.sweep([](const IpcTerms&) {});
  }

 private:
  static const Device& device_of(const Pool& pool) {
    return Device::get(pool.memory().device().value_or(0));
  }

  std::shared_ptr<const IpcTerms> share(const Pool& pool) {
    return own_pools_.get(pool, [&] {
      return std::make_shared<IpcTerms>(host_, random_number(),
                                        list_allocations(device_of(pool), pool));
    });
  }

  End& end_;
  const std::string host_ = boot_id();
  PerPool<IpcTerms> own_pools_;
  PeerPools peer_pools_;
};

}  // namespace

std::unique_ptr<Transport> make_ipc_transport(End& end) {
  return std::make_unique<IpcTransport>(end);
}

}  // namespace baton::kv
