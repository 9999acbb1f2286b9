#pragma once

#include <memory>

#include "baton/server/config.h"

namespace baton::server {

// The daemon. It serves from construction to destruction, on threads of its own.
class Server {
 public:
  // Loads the models' files and binds both ports, or throws a Failure. Workers may come up later.
  explicit Server(const Config& config);
  // Ends the requests that are running, on the workers too.
  ~Server();

  std::string url() const;
  std::string admin_url() const;
  bool ready() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::server
