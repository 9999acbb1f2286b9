#pragma once

#include "staging/staging.h"
#include "transports/route.h"

// How rows get from the sender's pages into the receiver's. Everything else in the protocol is the
// same for all transports. They throw a TransferError, and touch pages only under a Pin.
namespace baton::kv {

// The transport that was chosen does not work between these two ends, and another may. From `open`
// it makes the same request try the next one. Later than that, it is for the requests that follow.
struct Unusable : TransferError {
  using TransferError::TransferError;
};

// The sender's part in one attempt.
class Outlet {
 public:
  virtual ~Outlet() = default;

  // Serves the receiver's `open`, and returns the message that follows it.
  virtual Message await_opening(Route& route) { return route.link.receive(); }
  // Sends a Data and its rows. On return the pages are not needed for them any more.
  virtual void send(Route& route, const PageList& pages, const Chunk& chunk) = 0;
};

// For a receiver that has mapped the sender's pool, and so needs only to be told the pages.
class MappedOutlet : public Outlet {
 public:
  void send(Route& route, const PageList& pages, const Chunk& chunk) override {
    route.link.send(route.announce(chunk, pages));
    route.link.receive_as<Taken>(route.id);
  }
};

// The receiver's part in one attempt.
class Inlet {
 public:
  virtual ~Inlet() = default;

  // The sender has chosen this transport. This may throw Unusable.
  virtual void open(Route&, const Terms&) {}
  // `data` announces `chunk`, whose rows are the next that are wanted. On return they are in place.
  virtual void receive(Route& route, const PageList& pages, const Chunk& chunk,
                       const Data& data) = 0;
};

// Lives as long as its Sender or Receiver, and is used by all of its threads.
class Transport {
 public:
  virtual ~Transport() = default;

  // These three throw the reason if it cannot serve. The last two add their part to the terms.
  virtual void prepare(const Pool&) {}
  virtual std::unique_ptr<Inlet> propose(const Link& link, const Pool& pool, Expect& expect) = 0;
  virtual std::unique_ptr<Outlet> accept(const Route& route, const Terms& peer, Accept& answer) = 0;
  // Frees what has not been used for long.
  virtual void tidy(Clock::time_point) {}
};

// What the transports of one Sender or Receiver share.
struct End {
  End(Options checked, Link::Side own_side);

  const Options options;
  const Link::Side side;
  const std::uint64_t epoch;
  Stagings stagings;
};

// These return null in a build without the headers that they need.
std::unique_ptr<Transport> make_ipc_transport(End& end);
std::unique_ptr<Transport> make_fabric_transport(End& end);
std::unique_ptr<Transport> make_nccl_transport(End& end);

std::unique_ptr<Transport> make_shm_transport(End& end);
std::unique_ptr<Transport> make_tcp_transport(End& end);

}  // namespace baton::kv
