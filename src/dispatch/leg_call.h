#pragma once

#include "baton/dispatch/order.h"
#include "baton/fleet/worker.h"
#include "baton/net/ack_delay.h"
#include "baton/net/sized_pools.h"
#include "baton/net/sse.h"
#include "baton/net/wakeup.h"

namespace baton::dispatch {

// One leg's exchange with its worker, and the engine's own way of ending it early.
class LegCall {
 public:
  struct Reader {
    std::function<void(engines::Frame, TimePoint)> on_frame;
    // Follows the frames that came together, before anything else is waited for.
    std::function<void()> on_read;
    net::AckTrials& ack_trials;
    // The rest is for a reply that is not streamed, which can be large.
    std::function<void(std::size_t)> on_bytes;  // may throw a Failure
    net::SizedPools& pools;
    TenantShare tenant;
  };

  LegCall(const fleet::WorkerConfig& worker, engines::Leg leg, const Timeouts& timeouts,
          const std::optional<TraceContext>& trace);

  bool may_have_arrived() const { return call_ && call_->may_have_arrived(); }
  std::optional<engines::Call> write_release(const engines::Ticket& ticket) const {
    return worker_.engine->write_release(leg_, ticket);
  }

  // Sends the request and reads the reply up to its last frame.
  net::Task<Result<>> run(const Reader& reader);
  // For a leg that runs ahead, once its turn has come: whether its first frame takes too long.
  net::Task<bool> is_overdue();
  // Follows `run`. Reading on keeps the stream open for an abort, and the connection for reuse.
  net::Task<> close();
  void drop();

  // While it is paused, no more of a stream is read.
  void set_paused(bool paused);

  // Has the worker let go of the request, and of any cache that is pinned for it.
  net::Task<> stop();
  // The last step of that, which alone is enough for most workers.
  void hang_up();

 private:
  // How far the worker has come.
  enum class State { asked, answering, finished };

  net::Task<Result<>> send(const Reader& reader, TimePoint deadline);
  net::Task<Result<>> read_stream(const Reader& reader, TimePoint deadline);
  net::Task<Result<>> read_whole(const Reader& reader, TimePoint deadline);
  Result<> take_frames(const Reader& reader, TimePoint& deadline);
  Result<> take(Result<engines::Frame> frame, const Reader& reader);
  bool is_finished() const { return state_ == State::finished; }
  net::Task<> stop_prefill();
  net::Task<> release_cache_after_refusal();
  net::Task<> repeat_abort(const engines::Call& abort);

  const fleet::WorkerConfig& worker_;
  engines::Leg leg_;
  const Timeouts& timeouts_;
  std::unique_ptr<engines::LegReader> parser_;
  std::optional<net::HttpCall> call_;  // none once the response is over
  net::SseReader events_;
  bool streams_ = false;  // the reply comes as events
  State state_ = State::asked;
  bool responded_ = false;    // there is a response to read on in
  bool was_refused_ = false;  // so the request never reached its scheduler
  TimePoint started_ = Clock::now();
  TimePoint last_heard_ = started_;
  std::size_t new_frames_ = 0;  // of the present read
  bool paused_ = false;
  net::Wakeup resumed_;
  net::Wakeup progress_;
  net::Wakeup silence_ended_;
};

// Has a prefill worker drop a cache that decode will not fetch. It is tried once, and a failure is
// only logged, since the cache's lease ends it too.
net::Task<> send_release(std::shared_ptr<const fleet::Worker> prefill, engines::Call release,
                         Duration timeout, std::string request_id);

}  // namespace baton::dispatch
