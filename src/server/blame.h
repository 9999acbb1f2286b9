#pragma once

#include <memory>
#include <vector>

#include "baton/fleet/vitals.h"

#include "recovery.h"

namespace baton::server {

// What is known of the workers of an attempt that has failed.
struct Evidence {
  struct Leg {
    std::shared_ptr<fleet::Vitals> worker;
    TimePoint last_heard;
  };

  Leg first;  // prefill, or `both`
  std::optional<Leg> decode;
  TimePoint when;
  bool prompt_computed = false;
  bool output_begun = false;
  bool shows_first_token = true;  // if not, a long silence may just be a long reply
  bool has_other_decode = false;  // that is up
};

// Decides which workers one choice's failures count against. Most count only once other workers
// have served that same choice, which shows that the request was not the cause.
class Blame {
 public:
  explicit Blame(std::uint64_t request) : request_(request) {}

  // Returns `setback`, with what earlier requests have seen of its pair.
  Setback note_failure(Setback setback, const Evidence& evidence);
  // A worker that is tried again is shown to be sound if that succeeds.
  void note_route(const fleet::Vitals& first, const fleet::Vitals* decode);
  void note_success();

 private:
  std::uint64_t request_;
  std::vector<Evidence::Leg> workers_;
  std::vector<Evidence> pairs_;
};

}  // namespace baton::server
