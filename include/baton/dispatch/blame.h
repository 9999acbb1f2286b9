#pragma once

#include "baton/dispatch/attempt.h"

namespace baton::dispatch {

// Decides which workers one choice's failures count against. Most count only once other workers
// have served that same choice, which shows that the request was not the cause.
class Blame {
 public:
  // `shows_first_token` is false if a long silence may just be a long reply.
  Blame(std::uint64_t request, bool shows_first_token)
      : request_(request), shows_first_token_(shows_first_token) {}

  // Returns whether the pair has failed earlier requests too, with either worker possibly at fault.
  bool note_failure(const AttemptFailure& failure, std::span<const routing::WorkerSpec> workers);
  // A worker that is tried again is shown to be sound if that succeeds.
  void note_plan(const Plan& plan);
  void note_success();

 private:
  std::uint64_t request_;
  bool shows_first_token_;
  std::vector<AttemptFailure::Leg> workers_;
  std::vector<AttemptFailure> pairs_;
};

}  // namespace baton::dispatch
