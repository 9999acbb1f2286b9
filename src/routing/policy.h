#pragma once

#include <memory>

#include "baton/routing/settings.h"

#include "ledger.h"

namespace baton::routing {

// What a policy is asked.
struct Question {
  const Ledger& ledger;
  const Request& request;
  const Hits& hits;
  std::span<const TargetId> targets;
  double now = 0;
  double arrival = 0;
  // A hit that is no reason to choose its holder, such as a shared prefix that is to be copied.
  float common_credit = 0;
  // Whose cost is asked. The targets are decode ranks for Way::decode.
  Way way = Way::prefill;
};

// The cheapest few of the targets that it is offered. Of equal costs the lower tie-break wins.
class Ranking {
 public:
  struct Entry {
    TargetId target = 0;
    double cost = 0;
    std::uint64_t tie_break = 0;

    bool operator<(const Entry& other) const {
      return cost != other.cost ? cost < other.cost : tie_break < other.tie_break;
    }
  };

  // No higher cost than this can get in.
  double bar() const {
    return size_ < kKept ? std::numeric_limits<double>::infinity() : entries_.back().cost;
  }
  std::span<const Entry> entries() const { return std::span(entries_).first(size_); }
  TargetId winner() const { return entries_[0].target; }

  void offer(const Entry& entry) {
    if (size_ == kKept && !(entry < entries_.back())) return;
    std::size_t place = size_ < kKept ? size_++ : kKept - 1;
    for (; place > 0 && entry < entries_[place - 1]; --place) entries_[place] = entries_[place - 1];
    entries_[place] = entry;
  }

 private:
  static constexpr std::size_t kKept = 8;

  std::array<Entry, kKept> entries_;
  std::size_t size_ = 0;
};

class Discipline;
class Planner;

// Prices the targets that a request could go to.
class Chooser {
 public:
  virtual ~Chooser() = default;

  static std::unique_ptr<Chooser> make(const Settings& settings);

  // By default, no request waits in the router.
  virtual std::unique_ptr<Discipline> make_discipline(Planner& planner) const;
  // Whether the planner may offer it only some targets of a large fleet, and may have a shared
  // prefix copied. Another router's policy gets neither, so that it acts as it does there.
  virtual bool allows_shortlists_and_copies() const { return false; }
  virtual Expecting expecting() const { return Expecting::sent; }
  // A way is asked about only if the policy uses it.
  virtual bool uses(Way way) const { return way == Way::prefill; }
  // It is empty if the way is of no use for the request. That is never so for Way::prefill.
  virtual Ranking rank_prefill(const Question& question) = 0;
  virtual Ranking rank_decode(const Question& question) = 0;
  virtual void note_sent(TargetId /*target*/, const Request& /*request*/) {}
  // Its worker has gone down, and its cache with it.
  virtual void forget(TargetId /*target*/) {}
};

}  // namespace baton::routing
