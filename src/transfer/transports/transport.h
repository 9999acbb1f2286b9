#pragma once

#include "transports/route.h"

// How rows get from the sender's pages into the receiver's. Everything else in the protocol is the
// same for all transports. They throw a TransferError, and touch pages only under a Pin.
namespace baton::kv {

// The sender's part in one attempt.
class Outlet {
 public:
  virtual ~Outlet() = default;

  // Sends a Data and its rows. On return the pages are not needed for them any more.
  virtual void send(Route& route, const PageList& pages, RowRange rows) = 0;
};

// The receiver's part in one attempt.
class Inlet {
 public:
  virtual ~Inlet() = default;

  // The sender has chosen this transport.
  virtual void open(Route&, const Accept&) {}
  // `data` announces `rows`, which are the next that are wanted. On return they are in place.
  virtual void receive(Route& route, const PageList& pages, RowRange rows, const Data& data) = 0;
};

// Lives as long as its Sender or Receiver, and is used by all of its threads.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual const char* name() const = 0;
  // These return null if the transport cannot serve, and else add their terms to the message.
  virtual std::unique_ptr<Inlet> propose(const Link& link, const Pool& pool, Expect& expect) = 0;
  virtual std::unique_ptr<Outlet> accept(const Route& route, const Expect& expect,
                                         Accept& answer) = 0;
  // Frees what has not been used for long.
  virtual void tidy(Clock::time_point) {}
};

// Null in a build without GPU support.
std::unique_ptr<Transport> make_nccl_transport(const Options& options);
std::unique_ptr<Transport> make_shm_transport();
std::unique_ptr<Transport> make_tcp_transport();

// The better ones first.
using Transports = std::vector<std::unique_ptr<Transport>>;

inline constexpr std::chrono::milliseconds kTidyPeriod{250};

inline void tidy(const Transports& transports) {
  for (const auto& transport : transports) transport->tidy(Clock::now());
}

inline Transports make_transports(const Options& options) {
  Transports transports;
  if (auto nccl = make_nccl_transport(options)) transports.push_back(std::move(nccl));
  if (options.shared_memory) transports.push_back(make_shm_transport());
  transports.push_back(make_tcp_transport());
  return transports;
}

}  // namespace baton::kv
