#include "baton/server/systemd.h"

#include "baton/base/log.h"
#include "baton/base/text.h"
#include "baton/net/blocking.h"

#include "systemd_protocol.h"

namespace baton::server {
namespace {

using systemd::notify;

std::int64_t microseconds(Duration duration) {
  return std::chrono::duration_cast<std::chrono::microseconds>(duration).count();
}

}  // namespace

InheritedSockets take_activated_sockets() {
  InheritedSockets sockets;
  for (const systemd::PassedSocket& passed : systemd::passed_sockets()) {
    std::optional<int>& socket = passed.name == "admin" ? sockets.admin : sockets.client;
    if (socket || !passed.is_tcp_listener)
      throw_invalid("systemd may pass one listening TCP socket for clients, and one named 'admin'");
    socket = passed.descriptor;
  }
  return sockets;
}

SystemdReporter::SystemdReporter(const Server& server) : server_(server) {
  notify("READY=1\n" + status());
  heart_ = std::jthread([this](const std::stop_token& stop) { beat_until(stop); });
}

void SystemdReporter::report_reloading() const {
  notify(fmt::format("RELOADING=1\nMONOTONIC_USEC={}\n{}",
                     microseconds(Clock::now().time_since_epoch()), status()));
}

void SystemdReporter::report_reloaded(const Result<>& outcome) {
  {
    const std::scoped_lock lock(mutex_);
    reload_failure_ =
        outcome ? "" : "; the last reload failed: " + excerpt(outcome.error().message, 400);
    std::ranges::replace(reload_failure_, '\n', ' ');
  }
  notify("READY=1\n" + status());
}

void SystemdReporter::report_stopping() const {
  const Duration needed = server_.timeouts().drain + std::chrono::seconds(10);
  notify(fmt::format("STOPPING=1\nEXTEND_TIMEOUT_USEC={}", microseconds(needed)));
}

std::string SystemdReporter::status() const {
  const std::scoped_lock lock(mutex_);
  return fmt::format("STATUS={}{}", server_.status(), reload_failure_);
}

void SystemdReporter::beat_until(const std::stop_token& stop) const {
  const std::uint64_t watchdog_us = systemd::watchdog_us();
  const Duration half = std::chrono::microseconds(watchdog_us / 2);
  Duration interval = std::chrono::seconds(1);
  if (watchdog_us > 0) interval = std::min(interval, half / 2);
  while (net::sleep_unless_stopped(stop, interval)) {
    log::on_exception("reporting to systemd", [&] {
      notify(server_.longest_stall() < half ? "WATCHDOG=1\n" + status() : status());
    });
  }
}

}  // namespace baton::server
