#pragma once

#include <map>

#include "transports/transport.h"

namespace baton::kv {

inline constexpr std::chrono::milliseconds kTidyPeriod{250};

// The transports of one Sender or Receiver, and how two ends choose among them. The receiver
// proposes all that it can use, and the sender takes the best that it can use too.
class Transports {
 public:
  Transports(const Options& options, Link::Side side);

  const End& end() const { return end_; }

  // Throws a TransferError with all the reasons if none can move the pool.
  void prepare(const Pool& pool);
  void tidy(Clock::time_point now);

  // ---- The receiver ----

  using Proposals = std::map<std::string_view, std::unique_ptr<Inlet>>;
  // Adds them to the message, but for those that it has an objection to already.
  Proposals propose(const Link& link, const Pool& pool, Expect& expect);
  // Returns the inlet that the sender chose. If that turns out not to work, it returns null, and
  // adds an objection for the next proposal.
  std::unique_ptr<Inlet> open(Proposals proposals, Route& route, const Accept& answer,
                              Expect& expect);
  // Keeps requests to that sender off the transport for a while, longer each time.
  void note_failure(const Accept& answer, const std::string& reason, Clock::time_point now);

  // ---- The sender ----

  // Fills in the answer. Throws a TransferError with all the reasons if there is no transport.
  std::unique_ptr<Outlet> accept(const Route& route, const Expect& expect, Accept& answer);

 private:
  struct Failure {
    std::string reason;
    std::chrono::minutes pause{};
    Clock::time_point retry_at;
  };

  // Throws the reason if this end rules it out.
  Transport& get(std::string_view name, const Pool& pool, bool encrypted);
  Terms terms(const Pool& pool) const;

  End end_;
  std::map<std::string_view, std::unique_ptr<Transport>> allowed_;
  std::mutex mutex_;
  // By transport and by the sender's epoch. Finding out can take seconds, which not every request
  // should pay.
  std::map<std::pair<std::string, std::uint64_t>, Failure> failures_;
};

// Throws a TransferError unless both caches are in the same kind of memory.
void check_same_memory(const Pool& sender, const Terms& receiver);
// Tells the transfer's owner what was chosen.
void note_choice(const Route& route, const Accept& answer);

}  // namespace baton::kv
