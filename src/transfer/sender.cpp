#include <array>
#include <thread>
#include <unordered_map>

#include <poll.h>
#include <sys/socket.h>

#include "link.h"
#include "plan.h"
#include "thread_group.h"

namespace baton::kv {
namespace {

// Where an offer and its receiver meet, whichever comes first. A failed transfer stays for a
// while, so that the side that comes late learns the cause at once.
class Rooms {
 public:
  explicit Rooms(Clock::duration timeout) : timeout_(timeout) {}

  std::shared_ptr<TransferState> enter(std::uint64_t room) {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    if (now - last_sweep_ > std::chrono::seconds(1)) sweep(now);
    std::shared_ptr<TransferState>& state = rooms_[room];
    if (!state) {
      state = std::make_shared<TransferState>();
      state->claim_deadline = now + timeout_;
    }
    return state;
  }

 private:
  void sweep(Clock::time_point now) {
    last_sweep_ = now;
    std::erase_if(rooms_, [now](const auto& entry) {
      TransferState& state = *entry.second;
      const std::scoped_lock lock(state.mutex);
      return state.phase == Phase::succeeded || (state.ended() && now > state.claim_deadline);
    });
  }

  Clock::duration timeout_;
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::shared_ptr<TransferState>> rooms_;
  Clock::time_point last_sweep_;
};

std::string room_in_use(std::uint64_t room) {
  return "room " + std::to_string(room) + " has been used already";
}

// Waits until `condition` holds, and returns with the transfer locked and still running.
template <class Condition>
std::unique_lock<std::mutex> wait_until(Link& link, TransferState& state, Condition condition) {
  while (true) {
    std::unique_lock lock(state.mutex);
    if (state.ended()) throw TransferError(state.error);
    if (condition()) return lock;
    lock.unlock();
    link.wait_for_change();
  }
}

// A partial page waits for the next chunk, unless it is the prompt's last.
std::size_t ready_pages(const TransferState& state) {
  const bool complete = state.ready_tokens == state.manifest.token_count;
  return complete ? state.pages.size() : state.ready_tokens / state.pool->page_tokens;
}

void send_transfer(Link& link, TransferState& state, const Expect& expect) {
  const Link::Serving serving(link, state);
  auto lock = wait_until(link, state, [&] { return state.pool != nullptr; });
  const Pool pool = *state.pool;
  const Manifest manifest = state.manifest;
  check_agreement(expect, pool, manifest);
  state.advance_to(Phase::matched);
  lock.unlock();

  std::vector<PageId> pages;
  for (std::size_t next = expect.manifest.first_token / pool.page_tokens;
       next < pool.pages_for(manifest.token_count);) {
    lock = wait_until(link, state, [&] { return ready_pages(state) > next; });
    const std::size_t count = std::min(ready_pages(state) - next, kMaxFramePages);
    if (pages.empty()) pages = state.pages;
    lock.unlock();

    for (std::size_t component = 0; component < pool.components.size(); ++component) {
      Data frame{expect.id, component, next, count};
      std::vector<iovec> pieces = locate_frame(pool, manifest, pages, frame);
      frame.bytes = total_bytes(pieces);
      link.send(frame, std::move(pieces));
    }
    next += count;
  }

  lock = wait_until(link, state, [&] { return state.metadata.has_value(); });
  const Seal seal{expect.id, *state.metadata};
  lock.unlock();
  link.send(seal);
  if (link.receive_as<Done>().id != expect.id)
    throw TransferError("the peer confirmed another transfer");
  const std::scoped_lock ending(state.mutex);
  state.advance_to(Phase::succeeded);
}

// Returns whether the link can carry another transfer.
bool serve_expect(Link& link, Rooms& rooms, const Expect& expect) {
  const std::uint64_t room = expect.manifest.room;
  const std::shared_ptr<TransferState> state = rooms.enter(room);
  std::unique_lock lock(state->mutex);
  const bool taken = std::exchange(state->claimed, true);
  lock.unlock();
  if (taken) {
    link.send_last_words({room, room_in_use(room)});
    return false;
  }

  try {
    send_transfer(link, *state, expect);
    return true;
  } catch (const std::exception& error) {
    fail_transfer(*state, error.what());
    link.send_last_words({room, error.what()});
    return false;
  }
}

}  // namespace

struct Sender::State {
  State(const Peer& address, Clock::duration wait_limit)
      : timeout(wait_limit), listener(listen_on(address)), rooms(wait_limit) {
    threads.start([this] { accept_links(); });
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
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
    }
  }

  void serve_link(Descriptor socket) {
    try {
      Link link(std::move(socket), threads.stop_signal(), timeout);
      link.exchange_hellos();
      while (true) {
        Message message = link.receive();
        if (const auto* refuse = std::get_if<Refuse>(&message)) {
          fail_transfer(*rooms.enter(refuse->room), "the peer gave up: " + refuse->reason);
        } else if (!serve_expect(link, rooms, Link::expect_type<Expect>(std::move(message)))) {
          return;
        }
      }
    } catch (const std::exception&) {
      return;  // Between transfers there is nobody to tell, and this is how an idle link ends.
    }
  }

  Clock::duration timeout;
  Descriptor listener;
  Rooms rooms;
  ThreadGroup threads;  // last, so that they end before the rest goes
};

Sender::Sender(const Peer& address, std::chrono::milliseconds timeout)
    : state_(std::make_unique<State>(address, timeout)) {}

Sender::~Sender() = default;

std::uint16_t Sender::port() const {
  return local_port(state_->listener);
}

Transfer Sender::offer(const Pool& pool, const Manifest& manifest, OnChange on_change) {
  const std::shared_ptr<TransferState> state = state_->rooms.enter(manifest.room);
  const std::scoped_lock lock(state->mutex);
  if (state->pool != nullptr) {
    // The room's first offer is left alone.
    const auto refused = std::make_shared<TransferState>();
    refused->fail(room_in_use(manifest.room));
    return Transfer(refused);
  }
  state->pool = &pool;
  state->manifest = manifest;
  state->on_change = std::move(on_change);
  state->wake_link();
  return Transfer(state);
}

void Sender::refuse(std::uint64_t room, const std::string& reason) {
  const std::shared_ptr<TransferState> state = state_->rooms.enter(room);
  const std::scoped_lock lock(state->mutex);
  if (state->pool == nullptr) state->fail(reason);
}

}  // namespace baton::kv
