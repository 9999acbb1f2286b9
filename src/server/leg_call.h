#pragma once

#include <functional>

#include "baton/net/wakeup.h"
#include "baton/server/config.h"

#include "preparation_pool.h"

namespace baton::server {

// One leg's exchange with its worker, and the engine's own way of ending it early.
class LegCall {
 public:
  using OnFrame = std::function<void(engines::Frame)>;
  // For a reply that is not streamed, which can be large.
  struct WholeReply {
    PreparationPool& pool;
    TenantShare tenant;
    std::function<void(std::size_t)> on_bytes;  // may throw a Failure
  };

  LegCall(const fleet::Worker& worker, engines::Leg leg, const Timeouts& timeouts);

  const fleet::Worker& worker() const { return worker_; }
  Role role() const { return leg_.role; }
  bool may_have_arrived() const { return call_ && call_->may_have_arrived(); }
  // The time of its last frame, or of its start.
  TimePoint last_heard() const { return last_heard_; }
  std::optional<engines::Call> write_release(const engines::Ticket& ticket) const {
    return adapter_.write_release(leg_, ticket);
  }

  void add_header(std::string_view name, std::string_view value) { call_->add_header(name, value); }
  // Sends the request and reads the reply up to its last frame.
  net::Task<Result<>> run(OnFrame on_frame, WholeReply whole);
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
  net::Task<Result<>> send(TimePoint deadline);
  net::Task<Result<>> read_stream(const OnFrame& on_frame, TimePoint deadline);
  net::Task<Result<>> read_whole(const OnFrame& on_frame, const WholeReply& whole,
                                 TimePoint deadline);
  Result<> take(Result<engines::Frame> frame, const OnFrame& on_frame);
  net::Task<> stop_prefill();
  net::Task<> repeat_abort(const engines::Call& abort);

  const fleet::Worker& worker_;
  const engines::Adapter& adapter_;
  engines::Leg leg_;
  const Timeouts& timeouts_;
  std::unique_ptr<engines::LegReader> reader_;
  std::optional<net::HttpCall> call_;  // none once the response is over
  bool streams_ = false;               // the reply comes as events
  bool answered_ = false;              // the worker has begun its reply
  bool finished_ = false;              // the worker has said that it is done
  bool responded_ = false;             // there is a response to read on in
  TimePoint started_ = Clock::now();
  TimePoint last_heard_ = started_;
  bool paused_ = false;
  net::Wakeup resumed_;
  net::Wakeup progress_;
};

}  // namespace baton::server
