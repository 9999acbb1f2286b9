// The receiver maps the sender's pool and copies from it. If the sender gives its pages up
// meanwhile, the copy may be wrong, but then no Seal follows.

#include "host_memory.h"
#include "transports/mailbox.h"
#include "transports/transport.h"

namespace baton::kv {
namespace {

class ShmInlet final : public Inlet {
 public:
  ShmInlet(const Link& link, AttemptId id) : mailbox_(std::in_place, link, id) {}

  void open(Route& route, const Terms&) override {
    const std::optional<Descriptor> file = mailbox_->collect();
    mailbox_.reset();
    if (!file) throw TransferError("the peer's shared memory did not arrive");
    const std::shared_ptr<const Memory> memory = map_peer_memory(*file);
    route.link.keep(memory);
    const Pool source(route.peer, memory);  // checks that the planes lie in the mapping
    sources_ = route.peer_strips;
    for (Strip& strip : sources_) strip.address += memory->address();
  }

  void receive(Route& route, const PageList& pages, const Chunk& chunk, const Data& data) override {
    const std::vector<Tile> from =
        cut_tiles(PeerPages(route, data).list(), chunk.rows, pages.page_rows);
    const std::vector<Tile> to = cut_tiles(pages, chunk.rows, route.peer.page_rows());
    for (std::size_t slice = 0; slice < chunk.slice_count; ++slice) {
      const Strip& source = chunk.of(sources_)[slice];
      const Strip& target = chunk.of(route.strips)[slice];
      const bool head_major = target.is_head_major();
      const Pin pin(route.transfer);
      for (std::size_t tile = 0; tile < to.size(); ++tile) {
        copy_rows({source, from[tile], head_major}, {target, to[tile], head_major});
      }
    }
    route.link.send(Taken{route.id});
  }

 private:
  std::optional<Mailbox> mailbox_;
  std::vector<Strip> sources_;
};

class ShmTransport final : public Transport {
 public:
  std::unique_ptr<Inlet> propose(const Link& link, const Pool&, Expect& expect) override {
    return std::make_unique<ShmInlet>(link, expect.id);
  }

  std::unique_ptr<Outlet> accept(const Route& route, const Terms&, Accept& answer) override {
    const std::optional<int> file = route.pool.memory().descriptor();
    if (!file) throw TransferError("its cache is not in memory that can be shared");
    if (!Mailbox::post(route.link, route.id, *file)) {
      throw TransferError("decode is on another host or in another network namespace");
    }
    answer.layout = route.pool.layout();
    return std::make_unique<MappedOutlet>();
  }
};

}  // namespace

std::unique_ptr<Transport> make_shm_transport(End&) {
  return std::make_unique<ShmTransport>();
}

}  // namespace baton::kv
