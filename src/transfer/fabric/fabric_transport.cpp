#include "checks.h"
#include "fabric/streams.h"

namespace baton::kv {
namespace {

class FabricTransport final : public Transport {
 public:
  explicit FabricTransport(End& end) : end_(end), nics_(end.options) {}

  void prepare(const Pool& pool) override {
    std::unique_lock lock(mutex_);
    prepared_.emplace(pool);
    lock.unlock();
    parts_for(pool, "");
  }

  std::unique_ptr<Inlet> propose(const Link& link, const Pool& pool, Expect& expect) override {
    FabricParts parts = parts_for(pool, link.local_host());
    expect.terms.fabric = {parts.nic->provider(), parts.registry->is_in_place()};
    return make_fabric_inlet(std::move(parts), endpoints_);
  }

  std::unique_ptr<Outlet> accept(const Route& route, const Terms& peer, Accept& answer) override {
    const Pin pin(route.transfer);
    FabricParts parts = parts_for(route.pool, route.link.local_host());
    require_equal("libfabric's provider", parts.nic->provider(), peer.fabric.provider);
    // A link that carries nothing needs no key and no endpoint.
    if (route.slices.empty()) return std::make_unique<MappedOutlet>();
    answer.layout = with_addresses(route.pool);
    return make_fabric_outlet(std::move(parts), endpoints_, route, peer, answer.terms.fabric);
  }

  void tidy(Clock::time_point) override {
    std::unique_lock lock(mutex_);
    std::erase_if(prepared_, [](const Pool::Weak& pool) { return !pool.lock(); });
    for (auto& [nic, registries] : registries_) {
      lock.unlock();
      registries.sweep([](Registry& registry) {
        try {
          registry.make_spares();
        } catch (const TransferError&) {
          return;  // The attempt that lacks keys tries again, and reports the cause.
        }
      });
      lock.lock();
    }
  }

 private:
  FabricParts parts_for(const Pool& pool, const std::string& host) {
    const std::optional<int> device = pool.memory().device();
    const std::string pci_address = device ? end_.stagings.of(pool).pci_address() : "";
    const std::shared_ptr<const Nic> nic = nics_.nearest({device, pci_address, host});
    Staging& staging = end_.stagings.of(pool);
    std::unique_lock lock(mutex_);
    PerPool<Registry>& registries = registries_[nic.get()];
    // Nothing tells us when a caller's host memory is replaced, so it has to promise that it is
    // not.
    const bool stays =
        device || !pool.memory().is_borrowed() || prepared_.contains(Pool::Weak(pool));
    lock.unlock();
    const auto make = [&] {
      return std::make_shared<Registry>(nic, pool, stays, staging, end_.side);
    };
    return {nic, staging, registries.get(pool, make)};
  }

  End& end_;
  Nics nics_;
  Endpoints endpoints_;
  std::mutex mutex_;
  std::set<Pool::Weak> prepared_;
  std::map<const Nic*, PerPool<Registry>> registries_;  // It only grows.
};

}  // namespace

std::unique_ptr<Transport> make_fabric_transport(End& end) {
  return std::make_unique<FabricTransport>(end);
}

}  // namespace baton::kv
