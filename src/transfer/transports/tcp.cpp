// The rows follow their Data on the link: slice by slice, tile by tile, and within a tile in the
// order in which the sender has them.

#include <climits>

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
  void send(Route& route, const PageList& pages, RowRange rows) override {
    const Data data = route.announce(rows);
    route.link.send(data, data.bytes);
    move_rows(route, pages, rows, &Batch::send);
  }

  void receive(Route& route, const PageList& pages, RowRange rows, const Data&) override {
    move_rows(route, pages, rows, &Batch::receive);
  }

 private:
  void move_rows(Route& route, const PageList& pages, RowRange rows, void (Batch::*flush)(Route&)) {
    const std::vector<Tile> tiles = cut_tiles(pages, rows, route.peer.page_rows());
    for (std::size_t slice = 0; slice < route.strips.size(); ++slice) {
      for (const Tile& tile : tiles) {
        for_each_run(Loops(route.strips[slice], tile, route.head_major[slice]), [&](Run run) {
          if (batch_.add(run)) (batch_.*flush)(route);
        });
      }
    }
    (batch_.*flush)(route);
  }

  Batch batch_;
};

class TcpTransport final : public Transport {
 public:
  const char* name() const override { return "tcp"; }

  std::unique_ptr<Inlet> propose(const Link&, const Pool& pool, Expect&) override {
    return pool.memory().device() ? nullptr : std::make_unique<TcpStream>();
  }

  std::unique_ptr<Outlet> accept(const Route& route, const Expect&, Accept&) override {
    return route.pool.memory().device() ? nullptr : std::make_unique<TcpStream>();
  }
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport() {
  return std::make_unique<TcpTransport>();
}

}  // namespace baton::kv
