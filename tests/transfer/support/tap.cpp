#include "tap.h"

#include <atomic>

#include <fcntl.h>
#include <sys/socket.h>

#include "wire/socket.h"

namespace baton::kv::test {
namespace {

Descriptor blocking(Descriptor socket) {
  fcntl(socket.get(), F_SETFL, 0);
  return socket;
}

// Is shorter than `size` once the connection has ended.
std::string read_bytes(int socket, std::size_t size) {
  std::string bytes(size, '\0');
  if (size > 0) bytes.resize(std::max<ssize_t>(recv(socket, bytes.data(), size, MSG_WAITALL), 0));
  return bytes;
}

std::optional<Message> read_message(int socket) {
  std::uint32_t length = 0;
  if (recv(socket, &length, sizeof length, MSG_WAITALL) != sizeof length) return std::nullopt;
  const std::string bytes = read_bytes(socket, length);
  return bytes.size() == length ? std::optional(decode(bytes)) : std::nullopt;
}

void write_bytes(int socket, std::string_view bytes) {
  send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

}  // namespace

struct Tap::Connection {
  Descriptor receiver;
  Descriptor sender;
  std::atomic<bool> muted = false;
  std::atomic<bool> wants_tls = false;
  std::vector<std::jthread> relays;

  void cut() const {
    shutdown(receiver.get(), SHUT_RDWR);
    shutdown(sender.get(), SHUT_RDWR);
  }
};

Tap::Tap(Peer sender, Hook hook, OnRecord on_record)
    : sender_(std::move(sender)),
      hook_(std::move(hook)),
      on_record_(std::move(on_record)),
      listener_(blocking(listen_on({"127.0.0.1", 0}))),
      acceptor_([this] { accept_links(); }) {}

Tap::~Tap() {
  shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  for (const Connection& connection : connections_) connection.cut();
}

Peer Tap::address() const {
  return {"127.0.0.1", local_port(listener_)};
}

void Tap::accept_links() {
  for (int socket = 0; (socket = accept(listener_.get(), nullptr, nullptr)) >= 0;) {
    connections_.emplace_back(Descriptor(socket, "accept"),
                              blocking(begin_connect(*resolve(sender_))));
    Connection& connection = connections_.back();
    const int sender = connection.sender.get();
    connection.relays.emplace_back(&Tap::relay, this, std::ref(connection), socket, sender);
    connection.relays.emplace_back(&Tap::relay, this, std::ref(connection), sender, socket);
  }
}

void Tap::relay(Connection& connection, int from, int to) {
  bool rows_follow = false;
  while (std::optional<Message> message = read_message(from)) {
    if (const auto* accept = std::get_if<Accept>(&*message)) {
      rows_follow = accept->transport == "tcp" && !accept->terms.on_gpu;
    }
    const auto* data = std::get_if<Data>(&*message);
    const auto* ready = std::get_if<Ready>(&*message);
    const std::uint64_t row_bytes = ready != nullptr                 ? ready->bytes
                                    : data != nullptr && rows_follow ? data->bytes
                                                                     : 0;
    const auto* proof = std::get_if<Proof>(&*message);
    const bool is_proof = proof != nullptr;
    if (is_proof && proof->wants_tls) connection.wants_tls = true;
    if (!pass_on(connection, &*message)) return;
    write_bytes(to, encode(*message));
    if (is_proof && connection.wants_tls) return relay_records(connection, from, to);
    if (row_bytes == 0) continue;
    write_bytes(to, read_bytes(from, row_bytes / 2));
    if (!pass_on(connection, nullptr)) return;
    write_bytes(to, read_bytes(from, row_bytes - row_bytes / 2));
  }
  if (!connection.muted) shutdown(to, SHUT_WR);
}

void Tap::relay_records(Connection& connection, int from, int to) {
  constexpr std::size_t kHeaderBytes = 5;
  for (std::string record; (record = read_bytes(from, kHeaderBytes)).size() == kHeaderBytes;) {
    record += read_bytes(from, std::uint8_t(record[3]) * 256 + std::uint8_t(record[4]));
    if (!pass_on(connection, nullptr)) return;
    if (on_record_) {
      const std::scoped_lock lock(hook_mutex_);
      on_record_(record);
    }
    write_bytes(to, record);
  }
  if (!connection.muted) shutdown(to, SHUT_WR);
}

bool Tap::pass_on(Connection& connection, Message* message) {
  const std::scoped_lock lock(hook_mutex_);
  if (connection.muted) return false;
  const Fate fate = hook_(message);
  if (fate == Fate::cut) connection.cut();
  connection.muted = fate != Fate::pass;
  return fate == Fate::pass;
}

}  // namespace baton::kv::test
