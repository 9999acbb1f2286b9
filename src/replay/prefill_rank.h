#pragma once

#include <deque>
#include <random>

#include "baton/replay/simulation.h"
#include "baton/routing/decision.h"
#include "baton/routing/kv_event.h"
#include "baton/routing/lru_cache.h"

#include "agenda.h"

namespace baton::replay {

// Scales durations by a log-normal factor whose mean is 1.
class Noise {
 public:
  Noise(double relative_deviation, std::uint64_t seed);
  double apply(double seconds);

 private:
  double sigma_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
};

// A simulated engine that computes prompts in the order they come, and keeps a prefix cache.
class PrefillRank {
 public:
  struct Options {
    std::size_t block_size = 0;
    double slowdown = 1;
    std::function<void(std::span<const routing::KvEvent>)> publish;
    std::function<void(routing::RequestId, std::size_t hit)> finish;
  };

  PrefillRank(const Scenario& scenario, Agenda& agenda, Noise& noise, Options options);

  // `turn` must last until it is finished.
  void add(routing::RequestId id, const Turn& turn,
           std::shared_ptr<const routing::PromptBlocks> prompt);
  double busy_seconds() const { return busy_seconds_; }

 private:
  struct Job {
    routing::RequestId id;
    const Turn& turn;
    std::shared_ptr<const routing::PromptBlocks> prompt;
    std::optional<std::size_t> hit;  // known once it starts
    std::size_t computed = 0;
  };

  void begin_step();
  void end_step();
  void cache(const Job& job);

  const Scenario& scenario_;
  Agenda& agenda_;
  Noise& noise_;
  Options options_;
  routing::LruCache cache_;
  std::deque<Job> jobs_;
  bool stepping_ = false;
  double busy_seconds_ = 0;
};

}  // namespace baton::replay
