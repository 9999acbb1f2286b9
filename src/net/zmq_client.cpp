#include "baton/net/zmq_client.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "baton/base/low_memory.h"

#include "stream.h"
#include "zmtp.h"

namespace baton::net {

class ZmqClient::State final : Poller::Watcher {
 public:
  explicit State(Type type) : type_(type) {}

  Task<> connect(Address address, TimePoint deadline) {
    const Result<> connected = co_await connecting_->connect(std::move(address), deadline);
    if (!check(connected)) co_return;
    socket_ = std::exchange(connecting_, nullptr)->release();
    keep_alive();
    send(zmtp::write_opening(type_));
    while (!failure_ && !shake_hands()) {
      if (!co_await wait_until(deadline)) close_with({ErrorKind::upstream, "it sent no handshake"});
    }
    // libzmq often closes before it has sent what would tell us why.
    if (failure_ && failure_->kind == ErrorKind::unreachable) {
      failure_ = {
          ErrorKind::upstream,
          "it closed the connection at once. It may not be up yet, be another type of ZeroMQ "
          "socket, or ask for a security mechanism"};
    }
    // Only now, since libzmq refuses a message that comes before its own part of the handshake.
    if (type_ == Type::subscriber) send(zmtp::write_message({"\1"}));
  }

  void send(std::string_view bytes) {
    if (failure_ || bytes.empty()) return;
    if (::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes))
      close_with({ErrorKind::unreachable, "the peer stopped reading"});
  }

  // A command is returned too, so that a flood of them cannot keep the loop to itself.
  std::optional<zmtp::Unit> take_unit() {
    while (!failure_) {
      const Result<zmtp::Unit> unit = zmtp::read_unit(unread());
      if (!check(unit)) break;
      consumed_ += unit->bytes;
      if (unit->bytes > 0) return *unit;
      if (!read()) break;
    }
    return std::nullopt;
  }

  Wakeup::Awaiter wait_until(TimePoint deadline) {
    if (failure_) {
      changed_.notify();
    } else if (!watch_) {
      watch_.emplace(socket_.get(), static_cast<Watcher&>(*this));
    }
    return changed_.wait_until(deadline);
  }

  Wakeup::Awaiter pause_until(TimePoint time) {
    if (failure_ || !unread().empty()) return wait_until(time);
    watch_.reset();
    may_have_input_ = true;
    return changed_.wait_until(time);
  }

  // Only the first cause is kept.
  void close_with(Error error) {
    if (failure_) return;
    failure_ = std::move(error);
    if (connecting_) connecting_->close();
    watch_.reset();
    socket_ = Descriptor();
    changed_.notify();
  }

  const Error* failure() const { return failure_ ? &*failure_ : nullptr; }

 private:
  static constexpr std::size_t kReadBytes = 256 << 10;

  template <class T>
  bool check(const Result<T>& result) {
    if (!result) close_with(result.error());
    return !failure_;
  }

  // A subscriber never writes, so it would not learn otherwise that the peer's host is gone.
  void keep_alive() const {
    const int yes = 1;
    const int idle_seconds = 30;
    setsockopt(socket_.get(), SOL_SOCKET, SO_KEEPALIVE, &yes, sizeof yes);
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof idle_seconds);
  }

  // False while more has to come.
  bool shake_hands() {
    if (!is_greeted_) {
      while (unread().size() < zmtp::kGreetingBytes) {
        if (!read()) return false;
      }
      is_greeted_ = check(zmtp::check_greeting(unread()));
      consumed_ += zmtp::kGreetingBytes;
    }
    const std::optional<zmtp::Unit> unit = take_unit();
    return unit && check(zmtp::check_readiness(unit->command, type_));
  }

  std::string_view unread() const { return std::string_view(input_).substr(consumed_); }

  // Whether any bytes came. A connection with none to read holds no buffer, since a fleet has a
  // thousand of them.
  bool read() {
    const WaitForMemory wait;
    input_.erase(0, std::exchange(consumed_, 0));
    const std::size_t had = input_.size();
    if (may_have_input_) append_input();
    if (input_.empty()) input_.shrink_to_fit();
    return input_.size() > had;
  }

  void append_input() {
    ssize_t bytes = 0;
    int error = 0;
    const std::size_t had = input_.size();
    input_.resize_and_overwrite(had + kReadBytes, [&](char* start, std::size_t /*size*/) {
      bytes = recv(socket_.get(), start + had, kReadBytes, 0);
      error = bytes < 0 ? errno : 0;
      return had + std::max<ssize_t>(bytes, 0);
    });
    // A read that leaves room has taken all there is, though not the end of the input.
    may_have_input_ = bytes > 0 && (has_hung_up_ || std::cmp_equal(bytes, kReadBytes));
    if (bytes <= 0 && error != EAGAIN)
      close_with({ErrorKind::unreachable, "the connection was closed"});
  }

  void on_change(Poller::Change change) override {
    has_hung_up_ = has_hung_up_ || change.has_hung_up;
    if (!change.is_readable) return;
    may_have_input_ = true;
    changed_.notify();
  }

  const Type type_;
  std::shared_ptr<Stream> connecting_ = std::make_shared<Stream>(Stream::Lookups::background);
  Descriptor socket_;
  std::optional<Poller::Watch> watch_;
  Wakeup changed_;
  std::optional<Error> failure_;
  std::string input_;
  std::size_t consumed_ = 0;
  bool may_have_input_ = false;
  bool has_hung_up_ = false;
  bool is_greeted_ = false;
};

ZmqClient::ZmqClient(Type type) : state_(std::make_unique<State>(type)) {}
ZmqClient::~ZmqClient() = default;

Task<bool> ZmqClient::connect(Address address, TimePoint deadline) {
  co_await state_->connect(std::move(address), deadline);
  co_return failure() == nullptr;
}

void ZmqClient::send(std::initializer_list<std::string_view> frames) {
  state_->send(zmtp::write_message(frames));
}

std::optional<ZmqClient::Message> ZmqClient::receive() {
  const std::optional<zmtp::Unit> unit = state_->take_unit();
  if (!unit) return std::nullopt;
  state_->send(zmtp::write_answer(unit->command));
  return unit->frames;
}

Wakeup::Awaiter ZmqClient::wait_until(TimePoint deadline) {
  return state_->wait_until(deadline);
}

Wakeup::Awaiter ZmqClient::pause_until(TimePoint time) {
  return state_->pause_until(time);
}

void ZmqClient::close() {
  state_->close_with({ErrorKind::cancelled, "cancelled"});
}

const Error* ZmqClient::failure() const {
  return state_->failure();
}

}  // namespace baton::net
