#pragma once

#include <mutex>
#include <thread>

#include "baton/server/server.h"

// What the daemon and systemd tell each other. Without systemd, all of it does nothing.
namespace baton::server {

// A socket named "admin" is that port's, and any other the clients'. Throws a Failure.
InheritedSockets take_activated_sockets();

// Reports a server's state for as long as this lives. It feeds the watchdog only while every I/O
// thread runs, and from a thread of its own, so that a slow reload does not starve it.
class SystemdReporter {
 public:
  explicit SystemdReporter(const Server& server);

  void report_reloading() const;
  void report_reloaded(const Result<>& outcome);
  void report_stopping() const;

 private:
  std::string status() const;
  void beat_until(const std::stop_token& stop) const;

  const Server& server_;
  mutable std::mutex mutex_;
  std::string reload_failure_;
  std::jthread heart_;
};

}  // namespace baton::server
