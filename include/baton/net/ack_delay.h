#pragma once

#include <mutex>
#include <optional>

#include "baton/base/clock.h"

// Linux acknowledges each small read, which takes a fifth of a streamed token's CPU time. A socket
// can be told to delay that. It then acknowledges every second read, and goes back by itself once
// one has waited for 40 ms.
//
// A peer without TCP_NODELAY sends no more until it is acknowledged, and so would stall. The reads
// that follow each such change are therefore a trial of the peer.
namespace baton::net {

// How one server has done in those trials. Safe from many threads at once.
class AckTrials {
 public:
  // Until it has passed, there is one trial at a time, and ever more seldom.
  bool may_begin(TimePoint now);
  void note_pass();
  void note_failure(TimePoint now);

 private:
  static constexpr Duration kFirstWait = std::chrono::seconds(1);

  std::mutex mutex_;
  bool has_passed_ = false;
  TimePoint next_;
  Duration wait_ = kFirstWait;
};

// Decides for one streamed response.
class AckDelay {
 public:
  explicit AckDelay(AckTrials& trials) : trials_(trials) {}

  // Is told of each read that has brought frames. Gives whether the socket is to delay from now on,
  // if that is a change.
  std::optional<bool> on_read(std::size_t frames, TimePoint now);

 private:
  AckTrials& trials_;
  TimePoint last_read_;
  std::size_t quick_reads_ = 0;  // since the last pause
  int trial_reads_left_ = 0;
  bool delays_ = false;
};

}  // namespace baton::net
