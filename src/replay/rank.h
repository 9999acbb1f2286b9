#pragma once

#include <deque>
#include <list>
#include <random>

#include "baton/replay/simulation.h"
#include "baton/routing/decision.h"
#include "baton/routing/kv_event.h"
#include "baton/routing/lru_cache.h"

#include "agenda.h"
#include "token_gaps.h"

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

// A simulated engine that computes prompts in the order they come, and keeps a prefix cache. Its
// replies take a token at each decode step, and are paused while it computes a prompt.
class Rank {
 public:
  struct Options {
    std::size_t block_size = 0;
    std::size_t cache_tokens = 0;
    double slowdown = 1;
    std::function<void(std::span<const routing::KvEvent>)> publish;
    std::function<void(routing::RequestId, std::size_t hit)> finish_prompt;
    std::function<void(routing::RequestId)> finish_reply;
  };

  // `turn` must last until the rank is done with it.
  struct Prompt {
    routing::RequestId id;
    const Turn& turn;
    std::shared_ptr<const routing::PromptBlocks> blocks;
  };

  Rank(const Scenario& scenario, Agenda& agenda, Noise& noise, TokenGaps& gaps, Options options);

  // With a `lender`, it first fetches the part of the prompt that the lender holds by then.
  void compute(Prompt prompt, const Rank* lender);
  // Begins the reply to a prompt whose cache has arrived.
  void decode(Prompt prompt);

  // The tokens at the start of the prompt that it has cached.
  std::size_t hit(const Prompt& prompt) const;
  // Stores a prompt, given by the content of its blocks.
  void cache(std::span<const std::uint64_t> contents);
  std::size_t cache_tokens() const { return options_.cache_tokens; }
  // Of the prompts that it has not started.
  std::size_t queued_tokens() const;
  double busy_seconds() const { return busy_seconds_; }

 private:
  struct Job {
    Prompt prompt;
    const Rank* lender;
    std::optional<std::size_t> hit;  // known once it starts
    std::size_t computed = 0;
  };

  struct Reply {
    Prompt prompt;
    double step_seconds;
    TimePoint due;  // as things stand
    std::size_t long_gaps = 0;
  };

  Duration start(Job& job) const;
  void begin_step();
  void end_step();
  void pause(Reply& reply, Duration duration);
  void end_reply_when_due(std::list<Reply>::iterator reply);

  const Scenario& scenario_;
  Agenda& agenda_;
  Noise& noise_;
  TokenGaps& gaps_;
  Options options_;
  routing::LruCache cache_;
  std::deque<Job> jobs_;
  std::list<Reply> replies_;
  std::size_t running_tokens_ = 0;     // in their prompts
  std::optional<TimePoint> step_end_;  // while it computes prompts
  double busy_seconds_ = 0;
};

}  // namespace baton::replay
