// The rows of a Data are gathered into frames, sent through NCCL, and scattered. On the link go
// Data, Join, a Turn each way, a Ready and a Go for each frame, and Taken.

#include <set>

#include "checks.h"
#include "gpu/pair_table.h"
#include "transports/transport.h"
#include "wire/secret.h"

namespace baton::kv {
namespace {

using Role = Communicator::Role;

// One attempt's use of a pair, on either side.
class NcclStream final : public Outlet, public Inlet {
 public:
  NcclStream(DeviceStaging& staging, PairTable& pairs, NcclTerms own)
      : staging_(staging), pairs_(pairs), own_(std::move(own)) {}

  // A link that carries nothing needs no pair.
  void book(const Route& route, const Terms& peer) {
    if (route.slices.empty()) return;
    if (peer.nccl.gpu == own_.gpu) throw TransferError("prefill and decode are on the same GPU");
    const auto [fewer, more] = std::minmax(own_.max_blocks, peer.nccl.max_blocks);
    nccl_blocks_ = fewer > 0 ? fewer : more;
    peer_order_ = peer.nccl.order;
    booking_ = std::make_unique<PairTable::Booking>(
        pairs_, PairTable::Key{static_cast<int>(own_.device), peer.epoch, peer.nccl.device});
  }

  void open(Route& route, const Terms& peer) override {
    try {
      book(route, peer);
    } catch (const TransferError& error) {
      throw Unusable(error.what());
    }
  }

  void send(Route& route, const PageList& pages, const Chunk& chunk) override {
    const Burst burst(route, pages, chunk);
    const Device::Current current(staging_.device);
    PairTable::Use use(*booking_, route.queue_watch());
    if (!use.pair()) renew(use, Role::sender);
    Data data = route.announce(chunk);
    data.communicator = use.pair()->number();
    route.link.send(data);

    const Link::Serving uninterrupted(route.link, nullptr);
    const auto join = route.link.receive_as<Join>(route.id);
    use.mid_burst = true;
    if (!join.nccl_id.empty()) {
      if (data.communicator != 0) renew(use, Role::sender);
      connect(*use.pair(), join, route.link);
    }
    if (join.communicator == 0 || use.pair()->number() != join.communicator) {
      throw TransferError("the peer named a communicator that we do not have");
    }
    use.pair()->move(burst, peer_order_);
    route.link.receive_as<Taken>(route.id);
    use.mid_burst = false;
  }

  void receive(Route& route, const PageList& pages, const Chunk& chunk, const Data& data) override {
    if (receive_burst(Burst(route, pages, chunk), data.communicator)) return;
    // If it was the sender that gave up, it says why next.
    const Message next = route.link.receive();
    if (const auto* refuse = std::get_if<Refuse>(&next)) throw PeerGaveUp(*refuse);
    throw_wrong_stamp();
  }

 private:
  // Either side may have lost or evicted its half. The receiver sees both, so it decides.
  bool receive_burst(const Burst& burst, std::uint64_t senders_pair) {
    Route& route = burst.route;
    const Link::Serving uninterrupted(route.link, nullptr);
    const Device::Current current(staging_.device);
    PairTable::Use use(*booking_, route.link.watch());
    Join join{route.id, senders_pair};
    use.mid_burst = true;
    if (!use.pair() || use.pair()->number() != senders_pair) {
      renew(use, Role::receiver);
      join = {route.id, random_number() | 1, Communicator::make_id()};
    }
    route.link.send(join);
    bool whole = false;
    try {
      if (!join.nccl_id.empty()) connect(*use.pair(), join, route.link);
      whole = use.pair()->move(burst, peer_order_);
    } catch (const TransferError& error) {
      if (use.pair()->has_channels()) throw;
      throw Unusable(error.what());  // as behind a firewall
    }
    route.link.send(Taken{route.id});
    use.mid_burst = false;
    return whole;
  }

  void connect(Pair& pair, const Join& join, Link& link) const {
    const Link::TimeLimit limit(link, std::chrono::seconds(30));
    pair.connect(join, nccl_blocks_, link.watch());
  }

  // Both sides do this before an id is made, since an unused id's listener never ends.
  void renew(const PairTable::Use& use, Role role) const {
    use.retire();
    use.pair() = std::make_unique<Pair>(staging_, role, own_.max_blocks);
  }

  DeviceStaging& staging_;
  PairTable& pairs_;
  NcclTerms own_;
  std::unique_ptr<PairTable::Booking> booking_;
  std::uint64_t nccl_blocks_ = 0;
  std::uint64_t peer_order_ = 0;
};

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(End& end) : end_(end), pairs_(end.options.max_pairs) {}

  void prepare(const Pool& pool) override {
    terms(pool);
    check_nccl_shared_memory();
    Staging& staging = end_.stagings.of(pool);
    const std::scoped_lock lock(mutex_);
    if (warm_.insert(&staging).second) staging.run_in_context(Communicator::warm_up);
  }

  std::unique_ptr<Inlet> propose(const Link&, const Pool& pool, Expect& expect) override {
    expect.terms.nccl = terms(pool);
    return make_stream(pool, expect.terms.nccl);
  }

  std::unique_ptr<Outlet> accept(const Route& route, const Terms& peer, Accept& answer) override {
    const NcclTerms& own = answer.terms.nccl = terms(route.pool);
    require_equal("NCCL's version", own.version, peer.nccl.version);
    require_equal("the setting of NCCL's channels", own.channel_settings,
                  peer.nccl.channel_settings);
    std::unique_ptr<NcclStream> stream = make_stream(route.pool, own);
    stream->book(route, peer);
    return stream;
  }

  // This is also how the pair of a peer that has died goes.
  void tidy(Clock::time_point now) override { pairs_.evict(now); }

 private:
  NcclTerms terms(const Pool& pool) const {
    check_nccl_environment();
    const int ordinal = pool.memory().device().value_or(0);
    const Device& device = Device::get(ordinal);
    // NCCL takes processes that name different hosts to be on different GPUs.
    return {static_cast<std::uint64_t>(ordinal),
            device.uuid + host_id_,
            device.lane.order,
            Communicator::version(),
            end_.options.max_blocks,
            channel_settings_};
  }

  std::unique_ptr<NcclStream> make_stream(const Pool& pool, const NcclTerms& own) {
    return std::make_unique<NcclStream>(device_staging(end_.stagings, pool), pairs_, own);
  }

  End& end_;
  const std::string channel_settings_ = nccl_channel_settings();
  const std::string host_id_ = nccl_host_id();
  std::mutex mutex_;
  std::set<const Staging*> warm_;
  PairTable pairs_;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(End& end) {
  return std::make_unique<NcclTransport>(end);
}

}  // namespace baton::kv
