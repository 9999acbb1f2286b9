#pragma once

#include <functional>

namespace baton {

// Lets a long job use threads that have nothing else to do. Like a Budget, it is in force on its
// thread for as long as it lives.
class Helpers {
 public:
  // Starts the job on an idle thread, or returns false. The job does not throw.
  using Start = std::function<bool(std::function<void()>)>;

  // A helper leaves after any call at whose end `is_needed_elsewhere` says so.
  explicit Helpers(Start start, std::function<bool()> is_needed_elsewhere = [] { return false; });
  Helpers(const Helpers&) = delete;
  ~Helpers();

  static bool are_in_force();
  // Calls `work` with each number below `count`, here and on whichever helpers start in time. It
  // never waits for one to start. Their steps are charged to this thread's Budget, but only after
  // each call, so each must be short. The first exception ends it, and is thrown here.
  static void for_each(std::size_t count, const std::function<void(std::size_t)>& work);

 private:
  Start start_;
  std::function<bool()> is_needed_elsewhere_;
  const Helpers* outer_;
};

}  // namespace baton
