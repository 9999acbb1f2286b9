#include <algorithm>

#include "fabric/streams.h"

namespace baton::kv {
namespace {

// Four of these fit the smallest message of any provider, and few bytes are ever under way.
constexpr std::uint64_t kMaxReadBytes = 1 << 20;
constexpr std::uint64_t kMaxConnectMs = 10'000;

Run range_of(const Window& window) {
  return {window.address, window.bytes};
}

// The reads between one of the peer's windows and one of our registrations.
struct ReadPath {
  Window from;
  void* descriptor = nullptr;

  // Neighbouring pages often lie side by side on both ends, and then become one read.
  void add(std::vector<Read>& reads, std::uint64_t source, Run target) const {
    for (std::uint64_t remote = from.remote + (source - from.address); target.bytes > 0;) {
      const bool continues =
          !reads.empty() && reads.back().key == from.key && reads.back().descriptor == descriptor &&
          reads.back().local.bytes < kMaxReadBytes &&
          reads.back().remote + reads.back().local.bytes == remote &&
          reads.back().local.address + reads.back().local.bytes == target.address;
      if (!continues) reads.push_back({{target.address, 0}, descriptor, remote, from.key});
      const std::uint64_t step = std::min(target.bytes, kMaxReadBytes - reads.back().local.bytes);
      reads.back().local.bytes += step;
      remote += step;
      target = {target.address + step, target.bytes - step};
    }
  }
};

class FabricInlet final : public Inlet {
 public:
  FabricInlet(FabricParts parts, Endpoints& endpoints)
      : parts_(std::move(parts)), endpoints_(endpoints) {}

  void open(Route& route, const Terms& peer) override {
    if (route.slices.empty()) return;
    in_place_ = peer.fabric.in_place;
    slots_ = {peer.fabric.slots, parts_.registry->own_keys().slots.descriptor()};
    for (std::size_t slice = 0; in_place_ && slice < route.slices.size(); ++slice) {
      paths_.push_back(find_path(route, slice, peer.fabric.pages));
    }
    const std::pair key(parts_.nic.get(), peer.fabric.endpoint);
    endpoint_ = endpoints_.find(key);
    if (!endpoint_ || !endpoint_->is_open()) {
      endpoint_ = endpoints_.add(key, connect(route, peer), std::mem_fn(&Endpoint::is_open));
    }
    route.link.keep(endpoint_);
  }

  void receive(Route& route, const PageList& pages, const Chunk& chunk, const Data& data) override {
    if (in_place_) {
      const std::vector<Read> reads =
          list_reads(route, pages, chunk, PeerPages(route, data).list());
      const Pin pin(route.transfer);
      read(route, reads);
    }
    const Burst burst(route, pages, chunk, staged_strips(route, chunk, in_place_));
    for (const Frame& frame : burst.frames) {
      const auto ready = route.link.receive_as<Ready>(route.id);
      const SlotPool::Lease slot = take_slot(parts_.registry->slots(), route);
      const Link::TimeLimit limit(route.link, kMaxSlotSilence);
      read(route, list_reads({ready.slot, frame.bytes}, slot));
      route.link.send(Go{route.id});
      parts_.staging.scatter(burst, frame, slot);
    }
    route.link.send(Taken{route.id});
  }

 private:
  // Two hosts may each have a network card and yet no way between them. A first read tells, in time
  // for another transport to be tried before either side gives up.
  std::shared_ptr<Endpoint> connect(Route& route, const Terms& peer) const {
    const std::chrono::milliseconds patience(std::min(peer.timeout_ms, 2 * kMaxConnectMs));
    const SlotPool::Lease slot = take_slot(parts_.registry->slots(), route);
    const Link::TimeLimit limit(route.link, std::min(patience, route.link.timeout()) / 2);
    try {
      auto endpoint = std::make_shared<Endpoint>(parts_.nic);
      endpoint->connect(peer.fabric.endpoint, peer.fabric.address);
      const Watch watch = [&, own = read_watch(route)](Clock::time_point since) {
        try {
          own(since);
        } catch (const TransferError&) {
          endpoint->close();  // Nobody else uses it, so there is no need to wait for the read.
          throw;
        }
      };
      endpoint->read(list_reads({slots_.from.address, sizeof(std::uint64_t)}, slot), watch, watch);
      return endpoint;
    } catch (const PeerGaveUp&) {
      throw;
    } catch (const ConnectionLost&) {
      throw;
    } catch (const TransferError& error) {
      const Pin still_running(route.transfer);
      throw Unusable(std::string("a first read failed: ") + error.what());
    }
  }

  ReadPath find_path(const Route& route, std::size_t slice,
                     const std::vector<Window>& windows) const {
    const Plane& plane = route.peer.planes[route.slices[slice].sender_plane];
    const Run rows{plane.offset, route.peer.span_of(plane)};
    const auto theirs = std::ranges::find_if(
        windows, [&](const Window& window) { return range_of(window).holds(rows); });
    const std::vector<Registration>& own = parts_.registry->own_keys().pages;
    const auto ours = std::ranges::find_if(own, [&](const Registration& extent) {
      return range_of(extent.window()).holds({route.strips[slice].address, 1});
    });
    if (theirs == windows.end() || ours == own.end()) {
      throw TransferError("the peer's planes lie outside what it has registered");
    }
    return {*theirs, ours->descriptor()};
  }

  std::vector<Read> list_reads(const Route& route, const PageList& pages, const Chunk& chunk,
                               const PageList& sources) const {
    const std::vector<Tile> from = cut_tiles(sources, chunk.rows, pages.page_rows);
    const std::vector<Tile> to = cut_tiles(pages, chunk.rows, sources.page_rows);
    std::vector<Read> reads;
    for (std::size_t slice = chunk.first_slice; slice < chunk.first_slice + chunk.slice_count;
         ++slice) {
      if (!has_long_runs(route, slice)) continue;
      const Strip& source = route.peer_strips[slice];
      const Strip& target = route.strips[slice];
      const bool head_major = source.is_head_major() && target.is_head_major();
      for (std::size_t tile = 0; tile < to.size(); ++tile) {
        for_each_common_run({source, from[tile], head_major}, {target, to[tile], head_major},
                            [&](std::uint64_t theirs, std::uint64_t ours, std::uint64_t bytes) {
                              paths_[slice].add(reads, theirs, {ours, bytes});
                            });
      }
    }
    return reads;
  }

  std::vector<Read> list_reads(Run theirs, const SlotPool::Lease& slot) const {
    if (!range_of(slots_.from).holds(theirs)) {
      throw TransferError("the peer's frame lies outside its slots");
    }
    std::vector<Read> reads;
    slots_.add(reads, theirs.address, {slot.address(), theirs.bytes});
    return reads;
  }

  static Watch read_watch(Route& route) {
    return [&route, alive = route.link.watch()](Clock::time_point since) {
      const Pin still_running(route.transfer);
      alive(since);
    };
  }

  void read(Route& route, std::span<const Read> reads) const {
    if (!reads.empty()) endpoint_->read(reads, route.queue_watch(), read_watch(route));
  }

  FabricParts parts_;
  Endpoints& endpoints_;
  std::shared_ptr<Endpoint> endpoint_;
  bool in_place_ = false;
  ReadPath slots_;
  std::vector<ReadPath> paths_;  // for each slice
};

}  // namespace

std::unique_ptr<Inlet> make_fabric_inlet(FabricParts parts, Endpoints& endpoints) {
  return std::make_unique<FabricInlet>(std::move(parts), endpoints);
}

}  // namespace baton::kv
