#pragma once

#include <array>

#include "stages.h"

namespace baton::kv::test {

// Times work on a stream with the device's own clock.
class Timer {
 public:
  explicit Timer(const Stream& stream) : stream_(stream) {
    for (CUevent& event : events_) check(cuda().cuEventCreate(&event, 0), "make an event");
  }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() {
    for (CUevent event : events_) cuda().cuEventDestroy(event);
  }

  double seconds(const std::function<void()>& enqueue) const {
    check(cuda().cuEventRecord(events_[0], stream_.get()), "record an event");
    enqueue();
    check(cuda().cuEventRecord(events_[1], stream_.get()), "record an event");
    stream_.wait();
    float milliseconds = 0;
    check(more_.cuEventElapsedTime(&milliseconds, events_[0], events_[1]), "time its work");
    return milliseconds / 1e3;
  }

 private:
  const Stream& stream_;
  MoreCuda more_;
  std::array<CUevent, 2> events_{};
};

}  // namespace baton::kv::test
