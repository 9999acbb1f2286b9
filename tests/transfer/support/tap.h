#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "descriptor.h"
#include "wire/messages.h"

namespace baton::kv::test {

// Stands between receivers and a sender, and lets a test see, change or stop each message.
class Tap {
 public:
  enum class Fate {
    pass,
    cut,   // closes the connection, as a process that dies does
    mute,  // loses this and all that follows on the connection, as a host that vanishes does
  };
  // Is called for one step at a time: with each message, and with null halfway through rows
  // that go over TCP, or for each TLS record if the receiver asks for TLS.
  using Hook = std::function<Fate(Message*)>;

  using OnRecord = std::function<void(std::string&)>;

  Tap(Peer sender, Hook hook, OnRecord on_record = nullptr);
  ~Tap();

  Peer address() const;

 private:
  struct Connection;

  void accept_links();
  void relay(Connection& connection, int from, int to);
  void relay_records(Connection& connection, int from, int to);
  bool pass_on(Connection& connection, Message* message);

  Peer sender_;
  Hook hook_;
  OnRecord on_record_;
  std::mutex hook_mutex_;
  Descriptor listener_;
  std::list<Connection> connections_;
  std::thread acceptor_;
};

}  // namespace baton::kv::test
