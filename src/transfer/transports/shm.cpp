// The receiver maps the sender's pool and copies from it. If the sender gives its pages up
// meanwhile, the copy may be wrong, but then no Seal follows.

#include "checks.h"
#include "host_memory.h"
#include "transports/mailbox.h"
#include "transports/transport.h"

namespace baton::kv {
namespace {

// Neither is on the wire, so nobody on the sender's host can set up a false mailbox in time.
std::string mailbox_name(const Link& link, AttemptId id) {
  return link.derive_key("mailbox " + std::to_string(id.serial));
}

std::string mailbox_token(const Link& link, AttemptId id) {
  return link.derive_key("token " + std::to_string(id.serial));
}

class ShmOutlet final : public Outlet {
 public:
  void send(Route& route, const PageList& pages, RowRange rows) override {
    const std::span<const PageId> ids = pages.holding(rows);
    Data data = route.announce(rows);
    data.pages.assign(ids.begin(), ids.end());
    route.link.send(data);
    route.link.receive_as<Taken>(route.id);
  }
};

class ShmInlet final : public Inlet {
 public:
  explicit ShmInlet(const std::string& name) : mailbox_(name) {}

  void open(Route& route, const Accept&) override {
    const std::optional<Descriptor> file = mailbox_->collect(mailbox_token(route.link, route.id));
    mailbox_.reset();
    if (!file) throw TransferError("the peer's shared memory did not arrive");
    const std::shared_ptr<const Memory> memory = map_peer_memory(*file);
    route.link.keep(memory, Clock::now());
    const Pool source(route.peer, memory);  // checks that the planes lie in the mapping
    for (const Slice& slice : route.slices) {
      sources_.emplace_back(source.layout(), memory->address(), slice.sender_plane, slice.heads);
    }
  }

  void receive(Route& route, const PageList& pages, RowRange rows, const Data& data) override {
    const std::vector<Tile> from = source_tiles(route, rows, data);
    const std::vector<Tile> to = cut_tiles(pages, rows, route.peer.page_rows());
    for (std::size_t slice = 0; slice < sources_.size(); ++slice) {
      const Strip& target = route.strips[slice];
      const bool head_major = target.is_head_major();
      const Pin pin(route.transfer);
      for (std::size_t tile = 0; tile < to.size(); ++tile) {
        copy_rows({sources_[slice], from[tile], head_major}, {target, to[tile], head_major});
      }
    }
    route.link.send(Taken{route.id});
  }

 private:
  static std::vector<Tile> source_tiles(const Route& route, RowRange rows, const Data& data) {
    const std::uint64_t page_rows = route.peer.page_rows();
    const std::uint64_t first = rows.begin / page_rows;
    const std::uint64_t count = (rows.end - 1) / page_rows - first + 1;
    require_within("the number of the peer's pages", data.pages.size(), count, count);
    std::vector<PageId> ids;
    for (const std::uint64_t page : data.pages) {
      require_within("the peer's page", page, 0, route.peer.page_count - 1);
      ids.push_back(static_cast<PageId>(page));
    }
    return cut_tiles({ids, first, page_rows}, rows, route.pool.layout().page_rows());
  }

  std::optional<Mailbox> mailbox_;
  std::vector<Strip> sources_;
};

class ShmTransport final : public Transport {
 public:
  const char* name() const override { return "shm"; }

  std::unique_ptr<Inlet> propose(const Link& link, const Pool& pool, Expect& expect) override {
    if (pool.memory().device()) return nullptr;
    return std::make_unique<ShmInlet>(mailbox_name(link, expect.id));
  }

  std::unique_ptr<Outlet> accept(const Route& route, const Expect&, Accept& answer) override {
    const std::optional<int> file = route.pool.memory().descriptor();
    if (!file || !Mailbox::post(mailbox_name(route.link, route.id),
                                mailbox_token(route.link, route.id), *file)) {
      return nullptr;
    }
    answer.layout = route.pool.layout();
    return std::make_unique<ShmOutlet>();
  }
};

}  // namespace

std::unique_ptr<Transport> make_shm_transport() {
  return std::make_unique<ShmTransport>();
}

}  // namespace baton::kv
