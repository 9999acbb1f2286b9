#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "baton/base/clock.h"
#include "baton/routing/admission.h"
#include "baton/routing/kv_event.h"
#include "baton/routing/policy.h"

namespace baton::routing {

// Workers are numbered from 0 by the router's owner.
using WorkerId = std::size_t;

struct Request {
  std::shared_ptr<const PromptBlocks> prompt;
  std::optional<std::size_t> output_tokens;  // none if it takes whatever room is left
  WorkerSet allowed;
  // False if the prompt's salt only stands for an adapter, which not every engine is told as a
  // salt.
  bool salt_is_sent = false;
};

struct Placement {
  WorkerId worker = 0;
  std::optional<std::size_t> rank;  // none if the worker has only one, or picks it itself
};

struct Decision {
  Placement prefill;
  std::optional<Placement> decode;  // none when a `both` worker does it all
  std::size_t predicted_hit = 0;    // in tokens
  std::size_t output_room = 0;      // tokens left in the context after the prompt
  Booking prefill_booking;          // to be dropped once the prompt is computed
  Booking decode_booking;           // to be dropped when the output ends
};

struct RankStatus {
  Load load;
  std::size_t indexed_blocks = 0;
  std::uint64_t routed = 0;
};

// Decides where one model's requests go. It and its bookings belong to one thread.
class Router {
 public:
  Router(Settings settings, std::size_t workers);
  ~Router();

  // A worker's cache is forgotten when it goes down. Its load stays until the bookings end.
  void set_up(WorkerId worker, WorkerSpec spec);
  void set_down(WorkerId worker);
  void apply(WorkerId worker, std::size_t rank, std::span<const KvEvent> events);

  Result<Decision> route(const Request& request, TimePoint now);

  std::span<const WorkerSpec> specs() const;
  std::vector<RankStatus> status(WorkerId worker) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::routing
