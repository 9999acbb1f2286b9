#include <deque>

#include "fabric/streams.h"

namespace baton::kv {
namespace {

class FabricOutlet final : public Outlet {
 public:
  FabricOutlet(FabricParts parts, std::shared_ptr<Endpoint> endpoint, const Route& route,
               const Terms& peer)
      : parts_(std::move(parts)),
        endpoint_(std::move(endpoint)),
        in_place_(parts_.registry->is_in_place() && peer.fabric.in_place),
        pin_(route.transfer),
        keys_(parts_.registry->grant(peer.epoch)) {}

  FabricTerms terms() const {
    FabricTerms terms{parts_.nic->provider(), in_place_, endpoint_->id(), endpoint_->address(),
                      keys_->slots.window()};
    if (!in_place_) return terms;
    for (const Registration& extent : keys_->pages) terms.pages.push_back(extent.window());
    return terms;
  }

  Message await_opening(Route& route) override { return receive(route.link); }

  void send(Route& route, const PageList& pages, const Chunk& chunk) override {
    const Burst burst(route, pages, chunk, staged_strips(route, chunk, in_place_));
    std::deque<SlotPool::Lease> unread;
    route.link.send(route.announce(chunk, pages));
    try {
      for (const Frame& frame : burst.frames) {
        add_slot(route, unread);
        parts_.staging.gather(burst, frame, unread.back());
        route.link.send(Ready{route.id, unread.back().address()});
      }
      for (; !unread.empty(); unread.pop_front()) await_read(route);
      Link::expect_type<Taken>(receive(route.link), route.id);
    } catch (const PeerGaveUp&) {
      throw;  // It says so only once its reads have ended.
    } catch (const std::exception& error) {
      end_reads(route.link, error.what());
      throw;
    }
  }

 private:
  // One frame is gathered while one is read. Whoever holds a slot does not queue for another.
  void add_slot(Route& route, std::deque<SlotPool::Lease>& unread) {
    SlotPool& slots = parts_.registry->slots();
    for (; !unread.empty(); unread.pop_front()) {
      if (auto slot = unread.size() < 2 ? slots.try_take(route.peer_epoch) : std::nullopt) {
        return unread.push_back(std::move(*slot));
      }
      await_read(route);
    }
    unread.push_back(
        slots.take(route.peer_epoch, 1, [&, queued = route.queue_watch()](Clock::time_point since) {
          queued(since);
          endpoint_->serve();
        }));
  }

  void await_read(Route& route) {
    const Link::TimeLimit limit(route.link, kMaxSlotSilence);
    Link::expect_type<Go>(receive(route.link), route.id);
  }

  Message receive(Link& link) {
    const Clock::time_point deadline = link.next_deadline();
    while (true) {
      const Endpoint::Pause pause = endpoint_->serve();
      if (link.has_message(deadline, pause.longest, pause.descriptor)) return link.receive();
    }
  }

  // Our pages are not released while they may be read. Either the receiver says that it has
  // stopped, or its connection goes.
  void end_reads(Link& link, const std::string& reason) {
    link.hang_up(reason);
    const Link::Serving uninterrupted(link, nullptr);
    const Link::TimeLimit limit(link, Endpoint::kMaxDrain);
    try {
      Message answer = Go{};
      for (int unread = 0; unread <= 2 && std::holds_alternative<Go>(answer); ++unread) {
        answer = receive(link);
      }
      if (!std::holds_alternative<Go>(answer)) return;
    } catch (const std::exception&) {
      return endpoint_->close();
    }
    endpoint_->close();
  }

  FabricParts parts_;
  std::shared_ptr<Endpoint> endpoint_;
  bool in_place_;
  Pin pin_;  // before the keys, so a peer's last attempt revokes them before its pages are free
  std::shared_ptr<const Keys> keys_;
};

}  // namespace

std::unique_ptr<Outlet> make_fabric_outlet(FabricParts parts, Endpoints& endpoints,
                                           const Route& route, const Terms& peer,
                                           FabricTerms& terms) {
  const std::pair key(parts.nic.get(), peer.epoch);
  std::shared_ptr<Endpoint> endpoint = endpoints.find(key);
  if (!endpoint || !endpoint->is_open()) {
    endpoint =
        endpoints.add(key, std::make_shared<Endpoint>(parts.nic), std::mem_fn(&Endpoint::is_open));
  }
  route.link.keep(endpoint);
  auto outlet = std::make_unique<FabricOutlet>(std::move(parts), endpoint, route, peer);
  terms = outlet->terms();
  return outlet;
}

}  // namespace baton::kv
