#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "checks.h"
#include "reception.h"
#include "thread_group.h"
#include "wire/socket.h"

namespace baton::kv {
namespace {

// Whether it has succeeded.
bool try_to(auto&& step) {
  try {
    step();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

// Links that have finished a transfer, by sender.
class IdleLinks {
 public:
  std::unique_ptr<Link> take(const Peer& peer) {
    const std::scoped_lock lock(mutex_);
    while (auto found = links_.extract(peer)) {
      if (!found.mapped()->is_spoiled()) return std::move(found.mapped());
    }
    return nullptr;
  }

  void put(const Peer& peer, std::unique_ptr<Link> link) {
    constexpr std::size_t kMaxLinks = 128;
    const std::scoped_lock lock(mutex_);
    if (links_.size() < kMaxLinks) links_.emplace(peer, std::move(link));
  }

  // A dead sender's memory is not freed while one of its links keeps it mapped.
  void tidy(Clock::time_point now) {
    std::vector<std::shared_ptr<const void>> spoiled;  // freed once the lock is gone
    const std::scoped_lock lock(mutex_);
    for (auto& [peer, link] : links_) {
      std::ranges::move(link->drop_unused(now), std::back_inserter(spoiled));
      if (link->is_spoiled()) spoiled.push_back(std::move(link));
    }
    std::erase_if(links_, [](const auto& entry) { return !entry.second; });
  }

 private:
  std::mutex mutex_;
  std::multimap<Peer, std::unique_ptr<Link>> links_;
};

}  // namespace

struct Receiver::State {
  using Senders = std::shared_ptr<const std::vector<Peer>>;

  // The link to one shard of the prefill group.
  struct Part {
    std::shared_ptr<Reception> reception;
    Senders senders;
    std::uint64_t index;
    bool accepted = false;

    const Peer& peer() const { return (*senders)[senders->size() == 1 ? 0 : index]; }
  };

  explicit State(Options checked)
      : options(std::move(checked)), transports(options, Link::Side::receiver) {
    threads.repeat(kTidyPeriod, [this] { idle.tidy(Clock::now()); });
    threads.repeat(kTidyPeriod, [this] { transports.tidy(Clock::now()); });
  }

  // Tries each of the peer's addresses. A cancelled transfer does not stop this, since its sender
  // is still to be told.
  std::unique_ptr<Link> connect(const Peer& peer) const {
    const Addresses addresses = resolve(peer);
    for (const addrinfo* address = addresses.get();; address = address->ai_next) {
      try {
        return std::make_unique<Link>(begin_connect(*address), Link::Side::receiver, options,
                                      threads.stop_signal());
      } catch (const TransferError& error) {
        if (address->ai_next != nullptr) continue;
        throw TransferError(peer.host + ":" + std::to_string(peer.port) + ": " + error.what());
      }
    }
  }

  void start_part(const Part& part) {
    const auto guarded = [reception = part.reception](auto&& step) {
      try {
        step();
      } catch (const std::exception& error) {
        fail_transfer(*reception, error.what());
      }
    };
    guarded([&] {
      threads.start([this, guarded, own = part]() mutable { guarded([&] { receive(own); }); });
    });
  }

  void receive(Part& part) {
    try {
      if (auto link = idle.take(part.peer())) return receive_over(std::move(link), part);
    } catch (const ConnectionLost&) {
      // The link may have led to a sender that has since restarted. A new one reaches the new one.
      if (part.accepted) throw;
    }
    receive_over(connect(part.peer()), part);
  }

  void receive_over(std::unique_ptr<Link> link, Part& part) {
    Reception& reception = *part.reception;
    try {
      reception.receive_part({*link,
                              {transports.end().epoch, ++serial},
                              part.index,
                              transports,
                              [&](std::uint64_t shards) { on_accept(part, shards); }});
    } catch (const ConnectionLost&) {
      throw;
    } catch (const TransferError& error) {
      // The sender may have cancelled the link's last transfer after we had finished it.
      const auto* refusal = dynamic_cast<const PeerGaveUp*>(&error);
      if (refusal != nullptr && refusal->room != reception.room() && refusal->room != 0)
        throw ConnectionLost(error.what());
      // First, or the sender's echo on another link could become the cause.
      fail_transfer(reception, error.what());
      link->send_refusal(reception.room(), error.what());
      throw;
    }
    idle.put(part.peer(), std::move(link));
    reception.finish_part();
  }

  // Where one address serves the whole group, its first shard tells how many more there are.
  void on_accept(Part& part, std::uint64_t shards) {
    part.accepted = true;
    const std::size_t addresses = part.senders->size();
    if (addresses > 1 && addresses != shards) {
      throw TransferError("prefill has " + std::to_string(shards) + " ranks, and " +
                          std::to_string(addresses) + " addresses were given");
    }
    if (addresses > 1 || part.index > 0) return;
    for (std::uint64_t index = 1; index < shards; ++index) {
      start_part({part.reception, part.senders, index});
    }
  }

  void notify(std::span<const Peer> senders, const Message& notice) {
    for (const Peer& peer : std::set(senders.begin(), senders.end()))
      try_to([&] { threads.start([this, peer, notice] { deliver(peer, notice); }); });
  }

  // The sender may have closed an idle link just now, so a new one is tried next. If that fails
  // too, the sender's lease makes up for it.
  void deliver(const Peer& peer, const Message& notice) {
    const auto send_over = [&](std::unique_ptr<Link> link) {
      link->send(notice);
      Link::expect_type<Noted>(link->receive());
      idle.put(peer, std::move(link));
    };
    std::unique_ptr<Link> used = idle.take(peer);
    if (used && try_to([&] { send_over(std::move(used)); })) return;
    try_to([&] { send_over(connect(peer)); });
  }

  const Options options;
  std::atomic<std::uint64_t> serial = 0;
  Transports transports;
  IdleLinks idle;
  ThreadGroup threads;  // last, so that they end before the rest goes
};

Receiver::Receiver(const Options& options) {
  check_options(options);
  state_ = std::make_unique<State>(options);
}

Receiver::~Receiver() = default;

void Receiver::prepare(const Pool& pool) {
  state_->transports.prepare(pool);
}

Transfer Receiver::expect(std::vector<Peer> senders, const Pool& pool, const Manifest& manifest,
                          std::vector<PageId> pages, OnChange on_change) {
  std::optional<std::string> problem;
  try {
    require_within("the number of prefill addresses", senders.size(), 1, kMaxShards);
    check_pages(pool.layout(), manifest, pages);
  } catch (const TransferError& error) {
    problem = error.what();
  }
  const auto reception = std::make_shared<Reception>(pool, manifest, std::move(pages));
  reception->on_change = std::move(on_change);
  if (problem) {
    fail_transfer(*reception, *problem);
    refuse(senders, manifest.room, *problem);
    return Transfer(reception);
  }
  const auto shared = std::make_shared<const std::vector<Peer>>(std::move(senders));
  for (std::uint64_t index = 0; index < shared->size(); ++index) {
    state_->start_part({reception, shared, index});
  }
  return Transfer(reception);
}

void Receiver::refuse(std::span<const Peer> senders, std::uint64_t room,
                      const std::string& reason) {
  state_->notify(senders, Refuse{room, reason.substr(0, kMaxReasonBytes)});
}

void Receiver::ask(std::span<const Peer> senders, FetchRequest fetch) {
  require_within("the size of a fetch's key", fetch.key.size(), 0, kMaxMetadataBytes);
  state_->notify(senders, Ask{fetch.room, std::move(fetch.key)});
}

void Receiver::renew(std::span<const Peer> senders, std::uint64_t room) {
  state_->notify(senders, Renew{room});
}

}  // namespace baton::kv
