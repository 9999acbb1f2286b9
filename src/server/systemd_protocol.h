#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// systemd's side of the environment, as sd_notify(3), sd_listen_fds(3) and sd_watchdog_enabled(3)
// describe it. It is too little to make every package carry libsystemd.
namespace baton::server::systemd {

struct PassedSocket {
  int descriptor;
  std::string name;  // may be empty
  bool is_tcp_listener;
};

// Throws a Failure if the environment names a descriptor that is not open.
std::vector<PassedSocket> passed_sockets();

// Within this many microseconds the watchdog wants to hear from us. 0 if there is none.
std::uint64_t watchdog_us();

// Does nothing without systemd, and ignores failure.
void notify(std::string_view state);

}  // namespace baton::server::systemd
