#include "lane.h"

namespace baton::net {

// The listener leaves a silent connection in the kernel for some seconds, so one that still has
// sent nothing has had its time.
Lane::Activity& Lane::add(const std::shared_ptr<Stream>& stream) {
  const Duration grace = stream->unread_bytes() > 0 ? Duration(kConnectionGrace) : Duration();
  return streams[stream] = {.spare_from = Clock::now() + grace};
}

void Lane::close_spare() const {
  const TimePoint now = Clock::now();
  for (const auto& [stream, activity] : streams) {
    const auto stalled = activity.exchange ? activity.exchange->stalled_since() : std::nullopt;
    if ((activity.spare_from && *activity.spare_from <= now) ||
        (stalled && *stalled + 2 * kConnectionGrace <= now && stream->unread_bytes() == 0))
      stream->close();
  }
}

void Lane::close_idle() const {
  const TimePoint now = Clock::now();
  for (const auto& [stream, activity] : streams) {
    if (activity.idle_since && now - *activity.idle_since >= kConnectionGrace) stream->close();
  }
}

}  // namespace baton::net
