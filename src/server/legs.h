#pragma once

#include "baton/engines/handoff.h"

#include "blame.h"
#include "prepare.h"

namespace baton::server {

// Runs one choice of a routed request on its workers, and tells an engines::Handoff what they do.
// When that is over, or this object goes, the legs that still run are ended in the background. Each
// leg holds its booked load until its worker has let go.
class Legs {
 public:
  using CountReply = std::function<void(std::size_t bytes)>;

  Legs(Context& context, std::shared_ptr<const PreparedRequest> request,
       std::shared_ptr<const PreparedPrompt> prompt, std::size_t sample,
       fleet::Assignment assignment, std::string reply_id, std::string traceparent);
  Legs(const Legs&) = delete;
  Legs& operator=(const Legs&) = delete;
  ~Legs();

  // Waits until the hand-off has output to pass on, or an ending. The end of the output is held
  // back until the ending is known.
  net::Task<> next();
  engines::Handoff& handoff();
  void cancel();
  // `count` is told of a reply that is not streamed as it arrives. It may throw a Failure to end
  // it.
  void count_whole_reply(CountReply count);

  // These are for after a worker's failure.
  const std::optional<Setback>& setback() const;
  const Evidence& evidence() const;

 private:
  class Driver;
  std::shared_ptr<Driver> driver_;
  bool has_given_output_ = false;
};

}  // namespace baton::server
