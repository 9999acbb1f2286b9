// The rows of a Data are gathered into frames, sent through NCCL, and scattered. On the link go
// Data, Join, a Ready and a Go for each frame, and Taken.

#include "checks.h"
#include "gpu/pair_table.h"
#include "transports/transport.h"
#include "wire/secret.h"

namespace baton::kv {
namespace {

using Role = Communicator::Role;

// What the attempts of one Sender or Receiver share.
struct Shared {
  const Options options;
  const std::uint64_t epoch = random_number();
  const std::string channel_settings = nccl_channel_settings();
  PairTable pairs;

  GpuTerms terms(int device) const {
    return {epoch,
            static_cast<std::uint64_t>(device),
            Communicator::version(),
            options.slot_bytes,
            options.max_blocks,
            channel_settings};
  }
};

// One attempt's use of a pair, on either side.
class NcclStream final : public Outlet, public Inlet {
 public:
  NcclStream(Shared& shared, int ordinal)
      : shared_(shared), ordinal_(ordinal), device_(Device::get(ordinal)) {}

  void agree(const GpuTerms& sender, const GpuTerms& receiver, const GpuTerms& peer) {
    require_equal("NCCL's version", sender.nccl_version, receiver.nccl_version);
    require_equal("the size of a staging slot", sender.slot_bytes, receiver.slot_bytes);
    require_equal("the setting of NCCL's channels", sender.channel_settings,
                  receiver.channel_settings);
    const auto [fewer, more] = std::minmax(sender.max_blocks, receiver.max_blocks);
    nccl_blocks_ = fewer > 0 ? fewer : more;
    key_ = {ordinal_, peer.epoch, peer.device};
  }

  void open(Route&, const Accept& answer) override {
    agree(answer.gpu, shared_.terms(ordinal_), answer.gpu);
  }

  void send(Route& route, const PageList& pages, RowRange rows) override {
    const Burst burst = plan_burst(route, pages, rows);
    const Device::Current current(device_);
    // Those before it have deadlines of their own.
    PairTable::Turn turn(shared_.pairs, key_, [&](Clock::time_point) {
      const Pin still_running(route.transfer);
      route.link.check_alive(Clock::time_point::max());
    });
    if (!turn.pair()) renew(turn, Role::sender);
    Data data = route.announce(rows);
    data.communicator = turn.pair()->number();
    route.link.send(data);

    const Link::Serving uninterrupted(route.link, nullptr);
    const auto join = route.link.receive_as<Join>(route.id);
    turn.mid_burst = true;
    if (!join.nccl_id.empty()) {
      if (data.communicator != 0) renew(turn, Role::sender);
      turn.pair()->connect(join, nccl_blocks_, burst.watch);
    }
    if (join.communicator == 0 || turn.pair()->number() != join.communicator) {
      throw TransferError("the peer named a communicator that we do not have");
    }
    turn.pair()->send(burst);
    route.link.receive_as<Taken>(route.id);
    turn.mid_burst = false;
  }

  void receive(Route& route, const PageList& pages, RowRange rows, const Data& data) override {
    if (receive_burst(plan_burst(route, pages, rows), data.communicator)) return;
    // If it was the sender that gave up, it says why next.
    const Message next = route.link.receive();
    if (const auto* refuse = std::get_if<Refuse>(&next)) throw PeerGaveUp(*refuse);
    throw TransferError("a frame arrived that was not meant for these pages");
  }

 private:
  Burst plan_burst(Route& route, const PageList& pages, RowRange rows) const {
    const std::uint64_t page_rows = std::max(pages.page_rows, route.peer.page_rows());
    const std::vector<Frame> frames =
        cut_frames(route.strips, rows, page_rows, shared_.options.slot_bytes);
    return {route, frames, Launches(route.strips, pages, frames, shared_.options.max_blocks),
            [&link = route.link, timeout = shared_.options.timeout](Clock::time_point since) {
              link.check_alive(since + timeout);
            }};
  }

  // Either side may have lost or evicted its half. The receiver sees both, so it decides.
  bool receive_burst(const Burst& burst, std::uint64_t senders_pair) {
    Route& route = burst.route;
    const Link::Serving uninterrupted(route.link, nullptr);
    const Device::Current current(device_);
    PairTable::Turn turn(shared_.pairs, key_, burst.watch);
    Join join{route.id, senders_pair};
    turn.mid_burst = true;
    if (!turn.pair() || turn.pair()->number() != senders_pair) {
      renew(turn, Role::receiver);
      join = {route.id, random_number() | 1, Communicator::make_id()};
    }
    route.link.send(join);
    if (!join.nccl_id.empty()) turn.pair()->connect(join, nccl_blocks_, burst.watch);
    const bool whole = turn.pair()->receive(burst);
    route.link.send(Taken{route.id});
    turn.mid_burst = false;
    return whole;
  }

  // Both sides get their memory before an id is made, since an unused id's listener never ends.
  void renew(const PairTable::Turn& turn, Role role) const {
    turn.retire();
    turn.pair() = std::make_unique<Pair>(device_, shared_.options, role);
  }

  Shared& shared_;
  int ordinal_;
  Device& device_;
  PairTable::Key key_{};
  std::uint64_t nccl_blocks_ = 0;
};

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(const Options& options) : shared_{options} {}

  const char* name() const override { return "nccl"; }

  std::unique_ptr<Inlet> propose(const Link&, const Pool& pool, Expect& expect) override {
    const std::optional<int> device = pool.memory().device();
    if (!device) return nullptr;
    expect.gpu = shared_.terms(*device);
    return std::make_unique<NcclStream>(shared_, *device);
  }

  std::unique_ptr<Outlet> accept(const Route& route, const Expect& expect,
                                 Accept& answer) override {
    const std::optional<int> device = route.pool.memory().device();
    if (!device) return nullptr;
    answer.gpu = shared_.terms(*device);
    auto stream = std::make_unique<NcclStream>(shared_, *device);
    stream->agree(answer.gpu, expect.gpu, expect.gpu);
    return stream;
  }

  // This is also how the pair of a peer that has died goes.
  void tidy(Clock::time_point now) override { shared_.pairs.evict(now - std::chrono::minutes(5)); }

 private:
  Shared shared_;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const Options& options) {
  return std::make_unique<NcclTransport>(options);
}

}  // namespace baton::kv
