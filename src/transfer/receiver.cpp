#include <atomic>
#include <map>
#include <random>

#include <netdb.h>

#include "link.h"
#include "plan.h"
#include "thread_group.h"

namespace baton::kv {
namespace {

// Links that have finished a transfer, by sender.
class IdleLinks {
 public:
  std::unique_ptr<Link> take(const Peer& peer) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(links_, [](const auto& entry) { return entry.second->is_spoiled(); });
    const auto found = links_.find(peer);
    return found == links_.end() ? nullptr : std::move(links_.extract(found).mapped());
  }

  void put(const Peer& peer, std::unique_ptr<Link> link) {
    constexpr std::size_t kMaxLinks = 32;
    const std::scoped_lock lock(mutex_);
    if (links_.size() < kMaxLinks) links_.emplace(peer, std::move(link));
  }

 private:
  std::mutex mutex_;
  std::multimap<Peer, std::unique_ptr<Link>> links_;
};

// One transfer on the receiving side. It works from copies, since the caller's pool may be gone as
// soon as the transfer has ended.
class Reception {
 public:
  Reception(Pool pool, const Manifest& manifest, std::vector<PageId> pages)
      : pool_(std::move(pool)), manifest_(manifest), pages_(std::move(pages)) {}

  // Returns the seal's metadata, once every page of every component is in place.
  std::string run(Link& link, AttemptId id) {
    next_page_.assign(pool_.components.size(), manifest_.first_token / pool_.page_tokens);
    link.send(make_expect(id, pool_, manifest_));
    Message message = link.receive();
    answered_ = true;
    for (; std::holds_alternative<Data>(message); message = link.receive()) {
      link.receive_payload(accept_frame(std::get<Data>(message), id));
    }

    auto seal = Link::expect_type<Seal>(std::move(message));
    if (seal.id != id) throw TransferError("the peer sealed another transfer");
    for (std::size_t component = 0; component < next_page_.size(); ++component) {
      if (next_page_[component] == end_page()) continue;
      throw TransferError("the peer sealed " + pool_.components[component].name + " after " +
                          std::to_string(next_page_[component]) + " of " +
                          std::to_string(end_page()) + " pages");
    }
    link.send(Done{id});
    return std::move(seal.metadata);
  }

  bool answered() const { return answered_; }
  std::uint64_t room() const { return manifest_.room; }

 private:
  std::size_t end_page() const { return pool_.pages_for(manifest_.token_count); }

  // A component's frames come in order, so no byte is written twice and none is left out.
  std::vector<iovec> accept_frame(const Data& frame, AttemptId id) {
    if (frame.id != id) throw TransferError("the peer sent pages of another transfer");
    if (frame.component >= next_page_.size() || frame.first_page != next_page_[frame.component] ||
        frame.page_count > end_page() - frame.first_page) {
      throw TransferError("the peer sent pages that are not the next ones in the plan");
    }
    std::vector<iovec> pieces = locate_frame(pool_, manifest_, pages_, frame);
    if (frame.bytes != total_bytes(pieces)) {
      throw TransferError("the peer sent " + std::to_string(frame.bytes) + " bytes for pages of " +
                          std::to_string(total_bytes(pieces)));
    }
    next_page_[frame.component] += frame.page_count;
    return pieces;
  }

  Pool pool_;
  Manifest manifest_;
  std::vector<PageId> pages_;
  std::vector<std::size_t> next_page_;  // by component
  bool answered_ = false;
};

std::uint64_t random_epoch() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace

struct Receiver::State {
  explicit State(Clock::duration wait_limit) : timeout(wait_limit) {}

  // Tries each of the peer's addresses.
  std::unique_ptr<Link> connect(const Peer& peer, TransferState& state) const {
    const Addresses addresses = resolve(peer);
    for (const addrinfo* address = addresses.get();; address = address->ai_next) {
      try {
        auto link = std::make_unique<Link>(begin_connect(*address), threads.stop_signal(), timeout);
        const Link::Serving serving(*link, state);
        link->exchange_hellos();
        return link;
      } catch (const TransferError&) {
        if (address->ai_next == nullptr) throw;
      }
    }
  }

  void receive_over(std::unique_ptr<Link> link, const Peer& peer, TransferState& state,
                    Reception& reception) {
    std::string metadata;
    try {
      const Link::Serving serving(*link, state);
      metadata = reception.run(*link, {epoch, ++serial});
    } catch (const TransferError& error) {
      link->send_last_words({reception.room(), error.what()});
      throw;
    }
    idle.put(peer, std::move(link));
    const std::scoped_lock lock(state.mutex);
    state.metadata = std::move(metadata);
    state.advance_to(Phase::succeeded);
  }

  void receive(const Peer& peer, TransferState& state, Reception& reception) {
    try {
      if (auto link = idle.take(peer)) return receive_over(std::move(link), peer, state, reception);
    } catch (const ConnectionLost&) {
      // The link may have led to a sender that has since restarted. A new one reaches the new one.
      if (reception.answered()) throw;
    }
    receive_over(connect(peer, state), peer, state, reception);
  }

  // Runs `work` on a thread of its own. Whatever goes wrong fails the transfer.
  template <class Work>
  void run_in_background(const std::shared_ptr<TransferState>& state, Work work) {
    const auto guarded = [state](auto&& step) {
      try {
        step();
      } catch (const std::exception& error) {
        fail_transfer(*state, error.what());
      }
    };
    guarded([&] { threads.start([guarded, work = std::move(work)]() mutable { guarded(work); }); });
  }

  Clock::duration timeout;
  const std::uint64_t epoch = random_epoch();
  std::atomic<std::uint64_t> serial = 0;
  IdleLinks idle;
  ThreadGroup threads;  // last, so that they end before the rest goes
};

Receiver::Receiver(std::chrono::milliseconds timeout) : state_(std::make_unique<State>(timeout)) {}

Receiver::~Receiver() = default;

Transfer Receiver::expect(const Peer& sender, const Pool& pool, const Manifest& manifest,
                          std::vector<PageId> pages, OnChange on_change) {
  const auto transfer = std::make_shared<TransferState>();
  transfer->on_change = std::move(on_change);
  try {
    check_pages(pool, manifest, pages);
  } catch (const TransferError& error) {
    fail_transfer(*transfer, error.what());
    refuse(sender, manifest.room, error.what());
    return Transfer(transfer);
  }
  state_->run_in_background(transfer,
                            [&state = *state_, sender, transfer,
                             reception = Reception(pool, manifest, std::move(pages))]() mutable {
                              state.receive(sender, *transfer, reception);
                            });
  return Transfer(transfer);
}

void Receiver::refuse(const Peer& sender, std::uint64_t room, const std::string& reason) {
  const auto notice = std::make_shared<TransferState>();
  state_->run_in_background(notice,
                            [&state = *state_, sender, notice, refusal = Refuse{room, reason}] {
                              state.connect(sender, *notice)->send(refusal);
                            });
}

}  // namespace baton::kv
