#include <algorithm>
#include <array>

#include <poll.h>
#include <sys/socket.h>

#include "checks.h"
#include "rooms.h"
#include "thread_group.h"
#include "transports/transport.h"
#include "wire/socket.h"

namespace baton::kv {
namespace {

// How late a lease may be found to have run out.
constexpr std::chrono::milliseconds kTick{50};
constexpr std::size_t kMaxWishes = 1024;

// An opaque page waits until it is full, unless it is the prompt's last.
std::uint64_t ready_rows(const Offer& offer) {
  const Layout& layout = offer.pool->layout();
  if (layout.whole_pages && offer.ready_tokens < offer.manifest.token_count) {
    return offer.ready_tokens / layout.page_tokens;
  }
  return layout.rows_for(offer.ready_tokens);
}

// Sends the Accept.
std::unique_ptr<Outlet> choose_transport(const Transports& transports, Route& route,
                                         const Expect& expect) {
  Accept answer{expect.id, without_offsets(route.pool.layout())};
  for (const auto& transport : transports) {
    if (std::ranges::count(expect.transports, transport->name()) == 0) continue;
    std::unique_ptr<Outlet> outlet = transport->accept(route, expect, answer);
    if (!outlet) continue;
    answer.transport = transport->name();
    route.link.send(answer);
    const std::scoped_lock lock(route.transfer.mutex);
    route.transfer.transport = transport->name();
    return outlet;
  }
  throw TransferError(route.pool.memory().device()
                          ? "prefill's cache is on a GPU, and decode's is in host memory"
                          : "prefill's cache is in host memory, and decode's is on a GPU");
}

void send_rows(Route& route, Outlet& outlet, const Offer& offer, RowRange wanted) {
  for (std::uint64_t next = wanted.begin; next < wanted.end;) {
    auto lock = route.link.wait_until([&] { return ready_rows(offer) > next; });
    const RowRange rows{next, std::min(ready_rows(offer), next + route.max_rows())};
    const auto pages = offer.pages;
    lock.unlock();
    outlet.send(route, {*pages, 0, route.pool.layout().page_rows()}, rows);
    next = rows.end;
  }
}

// One receiver's part of an offer.
void send_transfer(Link& link, const Transports& transports, Offer& offer, const Expect& expect) {
  const Link::Serving serving(link, &offer);
  auto lock = link.wait_until([&] { return offer.made; }, link.next_deadline());
  const Manifest manifest = offer.manifest;
  Pool pool = *offer.pool;
  lock.unlock();

  Route route(link, offer, expect.id, Link::Side::sender, std::move(pool), expect.layout);
  check_same_prompt(manifest, expect.manifest);
  check_manifest(route.peer, expect.manifest);
  const std::unique_ptr<Outlet> outlet = choose_transport(transports, route, expect);
  link.receive_as<Start>(expect.id);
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
  State(const Peer& address, Options checked, OnChange wished)
      : options(std::move(checked)),
        on_wish(std::move(wished)),
        listener(listen_on(address)),
        rooms(options.lease.value_or(options.timeout), options.timeout),
        transports(make_transports(options)) {
    threads.start([this] { accept_links(); });
    threads.repeat(kTick, [this] { rooms.expire(Clock::now()); });
    threads.repeat(kTidyPeriod, [this] { tidy(transports); });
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
        } else if (const auto* renew = std::get_if<Renew>(&message)) {
          rooms.renew(renew->room, Clock::now());
        } else if (auto* ask = std::get_if<Ask>(&message)) {
          add_wish({ask->room, std::move(ask->key)});
        } else if (!serve_expect(link, Link::expect_type<Expect>(std::move(message)))) {
          return;
        }
      }
    } catch (const std::exception&) {
      return;  // Between transfers there is nobody to tell, and this is how an idle link ends.
    }
  }

  void add_wish(Wish wish) {
    require_within("the size of a wish's key", wish.key.size(), 0, kMaxMetadataBytes);
    std::unique_lock lock(wishes_mutex);
    if (wishes.size() >= kMaxWishes)
      return rooms.fail(wish.room, "too many fetches wait there", Clock::now());
    wishes.push_back(std::move(wish));
    lock.unlock();
    if (on_wish) on_wish();
  }

  // Returns whether the link can carry another transfer.
  bool serve_expect(Link& link, const Expect& expect) {
    const std::uint64_t room = expect.manifest.room;
    const std::shared_ptr<Offer> offer = rooms.enter(room, expect.sender_index);
    std::unique_lock lock(offer->mutex);
    const bool claimed = offer->claim(expect.layout.shard);
    lock.unlock();
    if (!claimed) {
      link.send_last_words(room, Rooms::used_already(room));
      return false;
    }

    try {
      send_transfer(link, transports, *offer, expect);
      return true;
    } catch (const std::exception& error) {
      // The other shards are of no use without this one, and may never hear from the receiver.
      rooms.fail(room, error.what(), Clock::now());
      link.send_last_words(room, error.what());
      return false;
    }
  }

  const Options options;
  const OnChange on_wish;
  std::mutex wishes_mutex;
  std::deque<Wish> wishes;
  Descriptor listener;
  Rooms rooms;
  Transports transports;
  ThreadGroup threads;  // last, so that they end before the rest goes
};

Sender::Sender(const Peer& address, const Options& options, OnChange on_wish) {
  check_options(options);
  state_ = std::make_unique<State>(address, options, std::move(on_wish));
}

Sender::~Sender() {
  state_->rooms.fail_all("the worker is stopping");
}

std::uint16_t Sender::port() const {
  return local_port(state_->listener);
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

std::optional<Wish> Sender::next_wish() {
  const std::scoped_lock lock(state_->wishes_mutex);
  if (state_->wishes.empty()) return std::nullopt;
  Wish wish = std::move(state_->wishes.front());
  state_->wishes.pop_front();
  return wish;
}

void Sender::refuse(std::uint64_t room, const std::string& reason) {
  state_->rooms.fail(room, reason.substr(0, kMaxReasonBytes), Clock::now());
}

}  // namespace baton::kv
