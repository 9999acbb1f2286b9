#pragma once

#include <functional>
#include <memory>

#include "baton/sizing/advice.h"

namespace baton::sizing {

// Keeps one model's recent traffic, and replays it on a thread of low priority to find how many
// workers it needs. Every method may be called from any thread.
class Sizer {
 public:
  struct Settings {
    Targets targets;  // with none, it takes no new requests and gives no advice
    // It then advises only for its own part of the traffic, and not before it has replayed some.
    bool has_other_routers = false;
  };

  // `survey` is called on that thread, until the destructor returns. `model` is for the log.
  Sizer(std::string model, Settings settings, std::function<routing::Survey()> survey);
  // Waits for the replay that is running, which takes a fraction of a second.
  ~Sizer();

  // The traffic that it has kept stays.
  void set_settings(const Settings& settings);
  // Takes constant time and never waits. If the thread is far behind, the request is dropped.
  void note(Served request);

  Advice advice() const;

 private:
  class Thread;
  std::unique_ptr<Thread> thread_;
};

}  // namespace baton::sizing
