#include <algorithm>
#include <array>

#include <poll.h>
#include <sys/socket.h>

#include "checks.h"
#include "rooms.h"
#include "thread_group.h"
#include "transports/choice.h"
#include "wire/socket.h"

namespace baton::kv {
namespace {

// How late a lease may be found to have run out.
constexpr std::chrono::milliseconds kTick{50};
constexpr std::size_t kMaxFetches = 1024;

// An opaque page waits until it is full, unless it is the prompt's last.
std::uint64_t final_rows(const Offer& offer, std::uint64_t tokens) {
  const Layout& layout = offer.pool->layout();
  if (layout.whole_pages && tokens < offer.manifest.token_count) return tokens / layout.page_tokens;
  return layout.rows_for(tokens);
}

ReadyRows ready_rows(const Offer& offer, const Route& route) {
  const auto late = std::ranges::partition_point(route.slices, [&](const Slice& slice) {
    return route.pool.layout().planes[slice.sender_plane].layer < offer.early_layers;
  });
  return {final_rows(offer, offer.ready_tokens), final_rows(offer, offer.early_tokens),
          static_cast<std::size_t>(late - route.slices.begin())};
}

// Answers with an Accept until the receiver, which may have a further objection each time, starts.
std::unique_ptr<Outlet> agree_on_transport(Transports& transports, Route& route, Expect expect) {
  for (std::size_t round = 0; round < 2 * kTransportNames.size(); ++round) {
    Accept answer;
    std::unique_ptr<Outlet> outlet = transports.accept(route, expect, answer);
    route.link.send(answer);
    Message reply = outlet->await_opening(route);
    if (!std::holds_alternative<Expect>(reply)) {
      Link::expect_type<Start>(std::move(reply), route.id);
      note_choice(route, answer);
      return outlet;
    }
    expect = Link::expect_type<Expect>(std::move(reply), route.id);
  }
  throw TransferError("the peer keeps asking for another transport");
}

void send_rows(Route& route, Outlet& outlet, const Offer& offer, RowRange wanted) {
  for (Progress progress(route.slices.size(), wanted); !progress.is_complete();) {
    std::optional<Chunk> chunk;
    auto lock = route.link.wait_until([&] {
      chunk = progress.next(ready_rows(offer, route), route.max_rows());
      return chunk.has_value();
    });
    const auto pages = offer.pages;
    lock.unlock();
    outlet.send(route, {*pages, 0, route.pool.layout().page_rows()}, *chunk);
    progress.advance(*chunk, route.max_rows());
  }
}

// One receiver's part of an offer.
void send_transfer(Link& link, Transports& transports, Offer& offer, const Expect& expect) {
  const Link::Serving serving(link, &offer);
  auto lock = link.wait_until([&] { return offer.made; }, link.next_deadline());
  const Manifest manifest = offer.manifest;
  Pool pool = *offer.pool;
  lock.unlock();

  check_same_memory(pool, expect.terms);
  Route route(link, offer, expect.id, Link::Side::sender, std::move(pool), expect.layout,
              expect.terms, transports.end().options);
  check_same_prompt(manifest, expect.manifest);
  check_manifest(route.peer, expect.manifest);
  const std::unique_ptr<Outlet> outlet = agree_on_transport(transports, route, expect);
  lock.lock();
  if (++offer.started == offer.receivers) offer.advance_to(Phase::matched);
  lock.unlock();

  send_rows(route, *outlet, offer, route.wanted_rows(expect.manifest));

  lock = link.wait_until([&] { return offer.metadata.has_value(); });
  const Seal seal{expect.id, *offer.metadata};
  lock.unlock();
  link.send(seal);
  link.receive_as<Done>(expect.id);
  lock.lock();
  if (++offer.done == offer.receivers) offer.advance_to(Phase::succeeded);
  lock.unlock();
}

}  // namespace

struct Sender::State {
  State(const Peer& address, Options checked, OnChange on_fetch_request)
      : options(std::move(checked)),
        on_fetch(std::move(on_fetch_request)),
        listener(listen_on(address)),
        rooms(options.lease.value_or(options.timeout), options.timeout),
        transports(options, Link::Side::sender) {
    threads.start([this] { accept_links(); });
    threads.repeat(kTick, [this] { rooms.expire(Clock::now()); });
    threads.repeat(kTidyPeriod, [this] { transports.tidy(Clock::now()); });
  }

  void accept_links() {
    std::array<pollfd, 2> watched{
        {{listener.get(), POLLIN, 0}, {threads.stop_signal().descriptor(), POLLIN, 0}}};
    while (poll(watched.data(), watched.size(), -1) < 0 || watched[1].revents == 0) {
      try {
        Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC),
                          "accept");
        threads.start(
            [this, socket = std::move(socket)]() mutable { serve_link(std::move(socket)); });
      } catch (const std::exception&) {
        // Out of descriptors or threads. That receiver waits or fails, and the others carry on.
        threads.stop_signal().wait(std::chrono::milliseconds(10));
      }
    }
  }

  void serve_link(Descriptor socket) {
    try {
      Link link(std::move(socket), Link::Side::sender, options, threads.stop_signal());
      while (true) {
        Message message = link.receive();
        if (const auto* refuse = std::get_if<Refuse>(&message)) {
          rooms.fail(refuse->room, PeerGaveUp(*refuse).what(), Clock::now());
          link.send(Noted{refuse->room});
        } else if (const auto* renew = std::get_if<Renew>(&message)) {
          rooms.renew(renew->room, Clock::now());
          link.send(Noted{renew->room});
        } else if (auto* ask = std::get_if<Ask>(&message)) {
          add_fetch({ask->room, std::move(ask->key)});
          link.send(Noted{ask->room});
        } else if (!serve_expect(link, Link::expect_type<Expect>(std::move(message)))) {
          return;
        }
      }
    } catch (const std::exception&) {
      return;  // Between transfers there is nobody to tell, and this is how an idle link ends.
    }
  }

  void add_fetch(FetchRequest fetch) {
    require_within("the size of a fetch's key", fetch.key.size(), 0, kMaxMetadataBytes);
    std::unique_lock lock(fetches_mutex);
    if (fetches.size() >= kMaxFetches)
      return rooms.fail(fetch.room, "too many fetches wait there", Clock::now());
    fetches.push_back(std::move(fetch));
    lock.unlock();
    if (on_fetch) on_fetch();
  }

  // Returns whether the link can carry another transfer.
  bool serve_expect(Link& link, const Expect& expect) {
    const std::uint64_t room = expect.manifest.room;
    const std::shared_ptr<Offer> offer = rooms.enter(room, expect.sender_index);
    std::unique_lock lock(offer->mutex);
    const bool claimed = offer->claim(expect.layout.shard);
    lock.unlock();
    if (!claimed) {
      link.send_refusal(room, Rooms::used_already(room));
      return false;
    }

    try {
      send_transfer(link, transports, *offer, expect);
      return true;
    } catch (const std::exception& error) {
      // The other shards are of no use without this one, and may never hear from the receiver.
      rooms.fail(room, error.what(), Clock::now());
      link.send_refusal(room, error.what());
      return false;
    }
  }

  const Options options;
  const OnChange on_fetch;
  std::mutex fetches_mutex;
  std::deque<FetchRequest> fetches;
  Descriptor listener;
  Rooms rooms;
  Transports transports;
  ThreadGroup threads;  // last, so that they end before the rest goes
};

Sender::Sender(const Peer& address, const Options& options, OnChange on_fetch) {
  check_options(options);
  state_ = std::make_unique<State>(address, options, std::move(on_fetch));
}

Sender::~Sender() {
  state_->rooms.fail_all("the worker is stopping");
}

std::uint16_t Sender::port() const {
  return local_port(state_->listener);
}

void Sender::prepare(const Pool& pool) {
  state_->transports.prepare(pool);
}

Transfer Sender::offer(const Pool& pool, const Manifest& manifest, OnChange on_change) {
  Transfer transfer(state_->rooms.offer(pool, manifest, std::move(on_change), Clock::now()));
  try {
    require_within("an offer's first_token", manifest.first_token, 0, 0);
    check_manifest(pool.layout(), manifest);
  } catch (const TransferError& error) {
    transfer.cancel(error.what());
  }
  return transfer;
}

std::optional<FetchRequest> Sender::next_fetch() {
  const std::scoped_lock lock(state_->fetches_mutex);
  if (state_->fetches.empty()) return std::nullopt;
  FetchRequest fetch = std::move(state_->fetches.front());
  state_->fetches.pop_front();
  return fetch;
}

void Sender::refuse(std::uint64_t room, const std::string& reason) {
  state_->rooms.fail(room, reason.substr(0, kMaxReasonBytes), Clock::now());
}

}  // namespace baton::kv
