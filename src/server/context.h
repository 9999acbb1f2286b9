#pragma once

#include <deque>

#include "baton/net/gate.h"

#include "access.h"
#include "metrics.h"
#include "preparation_pool.h"
#include "recent_requests.h"
#include "served_model.h"

namespace baton::server {

// The limit on client connections, unless the config sets one.
std::size_t default_connections();

// What lasts for as long as the daemon runs. All of it may be used from any thread.
struct Commons {
  explicit Commons(const Config& config);

  Allowance admitted;
  net::Gate slots;
  Metrics metrics;
  RecentRequests recent;
  PreparationPool preparation;
  std::atomic<bool> is_draining = false;
  std::atomic<bool> has_given_up = false;  // on the requests that still run
};

// All that follows from one reading of the config. A request keeps the one that it began with, so a
// reload changes nothing under it. All of it may be used from any thread.
struct Context : std::enable_shared_from_this<Context> {
  // Loads the models' files, or throws a Failure. It shares what it can with `earlier`, and changes
  // nothing of that.
  Context(Config settings, Commons& lasting, const Context* earlier);

  // Has each fleet follow this config, and gives its new workers 3 s to answer.
  void configure_fleets();

  bool ready() const;
  std::vector<std::string_view> model_names() const;

  const Config config;
  Commons& commons;
  Access access;
  std::deque<ServedModel> models;
};

// The context that new requests get.
class CurrentContext {
 public:
  std::shared_ptr<Context> get() const {
    const std::scoped_lock lock(mutex_);
    return context_;
  }
  void set(std::shared_ptr<Context> context) {
    const std::scoped_lock lock(mutex_);
    context_.swap(context);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<Context> context_;
};

}  // namespace baton::server
