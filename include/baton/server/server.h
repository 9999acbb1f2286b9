#pragma once

#include <memory>

#include "baton/config/config.h"

namespace baton::server {

// Listening sockets that were opened for us. Each takes the place of its address in the config.
struct InheritedSockets {
  std::optional<int> client;
  std::optional<int> admin;
};

// The daemon. It serves from construction to destruction, on threads of its own. One thread changes
// it, and any may ask about it.
class Server {
 public:
  // Loads the models' files, contacts the workers and binds its ports, or throws a Failure.
  // Workers may come up later.
  explicit Server(const config::Config& config, InheritedSockets sockets = {});
  // The requests that are running get an error, and are ended on the workers too.
  ~Server();

  // If it fails, nothing has changed.
  Result<> reload(const Result<config::Config>& config);
  // Fails readiness, serves late arrivals for a while, and waits for the requests that run. It
  // waits by calling `pause`, which returns whether to go on. `end_pause` is called from another
  // thread when the last connection has closed.
  void drain(const std::function<bool(Duration)>& pause, net::Job end_pause);

  std::string url() const;
  std::string admin_url() const;
  config::Timeouts timeouts() const;
  bool ready() const;
  // One line for an operator.
  std::string status() const;
  // For how long some I/O thread has run no timer.
  Duration longest_stall() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::server
