// The rows follow their Data on the link. From host memory they go slice by slice, tile by tile,
// and within a tile in the order in which the sender has them. From a GPU they go as frames,
// through pinned slots.

#include <climits>

#include "checks.h"
#include "transports/transport.h"

namespace baton::kv {
namespace {

// Below this, a copy of our own costs less than the kernel's work for one more iovec.
constexpr std::uint64_t kMinDirectBytes = 2048;
constexpr std::uint64_t kBatchBytes = 1 << 20;
constexpr std::uint64_t kPackBytes = 256 << 10;

// The runs of one vectored call. Long ones are handed to the kernel where they are, and short ones
// go through a buffer.
class Batch {
 public:
  // Returns whether it is full.
  bool add(Run run) {
    std::byte* place = to_pointer(run.address);
    if (run.bytes < kMinDirectBytes) {
      if (!pack_) pack_ = std::make_unique_for_overwrite<std::byte[]>(kPackBytes + kMinDirectBytes);
      short_runs_.push_back(run);
      place = pack_.get() + packed_bytes_;
      packed_bytes_ += run.bytes;
    }
    if (place == end_of_last_) {
      pieces_.back().iov_len += run.bytes;
    } else {
      pieces_.push_back({place, run.bytes});
    }
    end_of_last_ = place + run.bytes;
    bytes_ += run.bytes;
    return bytes_ >= kBatchBytes || packed_bytes_ >= kPackBytes || pieces_.size() == IOV_MAX;
  }

  void send(Route& route) {
    if (!short_runs_.empty()) {
      const Pin pin(route.transfer);
      route.pool.memory().read(short_runs_, pack_.get());
    }
    route.link.send_bytes(pieces_);
    clear();
  }

  void receive(Route& route) {
    route.link.receive_bytes(pieces_);
    if (!short_runs_.empty()) {
      const Pin pin(route.transfer);
      route.pool.memory().write(short_runs_, pack_.get());
    }
    clear();
  }

 private:
  void clear() {
    pieces_.clear();
    short_runs_.clear();
    bytes_ = packed_bytes_ = 0;
    end_of_last_ = nullptr;
  }

  std::vector<iovec> pieces_;
  std::uint64_t bytes_ = 0;
  const std::byte* end_of_last_ = nullptr;
  std::vector<Run> short_runs_;
  std::unique_ptr<std::byte[]> pack_;
  std::uint64_t packed_bytes_ = 0;
};

class TcpStream final : public Outlet, public Inlet {
 public:
  void send(Route& route, const PageList& pages, const Chunk& chunk) override {
    const Data data = route.announce(chunk);
    route.link.send(data, data.bytes);
    move_rows(route, pages, chunk, route.strips, &Batch::send);
  }

  void receive(Route& route, const PageList& pages, const Chunk& chunk, const Data&) override {
    move_rows(route, pages, chunk, route.peer_strips, &Batch::receive);
  }

 private:
  void move_rows(Route& route, const PageList& pages, const Chunk& chunk,
                 const std::vector<Strip>& senders, void (Batch::*flush)(Route&)) {
    const std::vector<Tile> tiles = cut_tiles(pages, chunk.rows, route.peer.page_rows());
    for (std::size_t slice = 0; slice < chunk.slice_count; ++slice) {
      const bool head_major = chunk.of(senders)[slice].is_head_major();
      for (const Tile& tile : tiles) {
        for_each_run(Loops(chunk.of(route.strips)[slice], tile, head_major), [&](Run run) {
          if (batch_.add(run)) (batch_.*flush)(route);
        });
      }
    }
    (batch_.*flush)(route);
  }

  Batch batch_;
};

// A Ready comes before each frame, so that the receiver holds a slot only for bytes that are on
// their way.
class StagedStream final : public Outlet, public Inlet {
 public:
  explicit StagedStream(Staging& staging) : staging_(staging) {}

  void send(Route& route, const PageList& pages, const Chunk& chunk) override {
    const Burst burst(route, pages, chunk);
    route.link.send(route.announce(chunk));
    for (const Frame& frame : burst.frames) {
      const SlotPool::Lease slot = take_slot(staging_.host_slots(), route);
      const Link::TimeLimit limit(route.link, kMaxSlotSilence);
      staging_.gather(burst, frame, slot);
      route.link.send(Ready{.id = route.id, .bytes = frame.bytes}, frame.bytes);
      iovec piece{to_pointer(slot.address()), frame.bytes};
      route.link.send_bytes({&piece, 1});
    }
  }

  void receive(Route& route, const PageList& pages, const Chunk& chunk, const Data&) override {
    const Burst burst(route, pages, chunk);
    for (const Frame& frame : burst.frames) {
      require_equal("the size of a frame", route.link.receive_as<Ready>(route.id).bytes,
                    frame.bytes);
      const SlotPool::Lease slot =
          staging_.host_slots().take(route.peer_epoch, 1, [&](Clock::time_point) {
            const Pin still_running(route.transfer);  // The link is not looked at in mid-frame.
          });
      const Link::TimeLimit limit(route.link, kMaxSlotSilence);
      iovec piece{to_pointer(slot.address()), frame.bytes};
      route.link.receive_bytes({&piece, 1});
      staging_.scatter(burst, frame, slot);
    }
  }

 private:
  Staging& staging_;
};

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(End& end) : end_(end) {}

  void prepare(const Pool& pool) override {
    if (pool.memory().device()) end_.stagings.of(pool).host_slots();
  }

  std::unique_ptr<Inlet> propose(const Link&, const Pool& pool, Expect&) override {
    return make_stream<Inlet>(pool);
  }

  std::unique_ptr<Outlet> accept(const Route& route, const Terms&, Accept&) override {
    return make_stream<Outlet>(route.pool);
  }

 private:
  template <class Part>
  std::unique_ptr<Part> make_stream(const Pool& pool) const {
    if (!pool.memory().device()) return std::make_unique<TcpStream>();
    return std::make_unique<StagedStream>(end_.stagings.of(pool));
  }

  End& end_;
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport(End& end) {
  return std::make_unique<TcpTransport>(end);
}

}  // namespace baton::kv
