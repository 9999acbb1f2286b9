#pragma once

#include <cstdint>
#include <utility>

#include "baton/base/clock.h"

namespace baton::net {

// Decides when a connection that receives tokens is to delay its acknowledgements. Linux sends one
// for each small read, which takes a fifth of a token's CPU time. Once told to delay them, it sends
// one for every second read, until one has waited for 40 ms.
//
// A peer without TCP_NODELAY holds its next token back for that long. So if a pause follows at
// once, the next try comes much later.
class AckDelay {
 public:
  void on_request() { quick_reads_ = reads_on_trial_ = 0; }

  // Whether to tell the kernel now.
  bool on_read(TimePoint now) {
    if (now - std::exchange(last_read_, now) >= kPause) {
      if (reads_on_trial_ > 0) needed_ *= kBackoff;
      quick_reads_ = reads_on_trial_ = 0;
      return false;
    }
    if (reads_on_trial_ > 0 && --reads_on_trial_ == 0) needed_ = kFewestReads;
    if (++quick_reads_ != needed_) return false;
    reads_on_trial_ = kTrialReads;
    return true;
  }

 private:
  static constexpr Duration kPause = std::chrono::milliseconds(35);
  static constexpr int kFewestReads = 8;
  static constexpr int kTrialReads = 3;
  static constexpr int kBackoff = 128;

  TimePoint last_read_;
  std::int64_t quick_reads_ = 0;  // since the last pause
  std::int64_t needed_ = kFewestReads;
  int reads_on_trial_ = 0;
};

}  // namespace baton::net
