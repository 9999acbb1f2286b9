#include "prefill_rank.h"

#include <cmath>

namespace baton::replay {

Noise::Noise(double relative_deviation, std::uint64_t seed)
    : sigma_(std::sqrt(std::log1p(relative_deviation * relative_deviation))), random_(~seed) {}

double Noise::apply(double seconds) {
  return seconds * std::exp(sigma_ * normal_(random_) - sigma_ * sigma_ / 2);
}

PrefillRank::PrefillRank(const Scenario& scenario, Agenda& agenda, Noise& noise, Options options)
    : scenario_(scenario),
      agenda_(agenda),
      noise_(noise),
      options_(std::move(options)),
      cache_(scenario.cache_tokens / options_.block_size) {}

void PrefillRank::add(routing::RequestId id, const Turn& turn,
                      std::shared_ptr<const routing::PromptBlocks> prompt) {
  jobs_.push_back({id, turn, std::move(prompt)});
  if (!stepping_) begin_step();
}

void PrefillRank::begin_step() {
  stepping_ = !jobs_.empty();
  if (!stepping_) return;

  Duration duration = scenario_.timing.prefill_overhead();
  std::size_t room = scenario_.chunk_tokens.value_or(SIZE_MAX);
  for (Job& job : jobs_) {
    if (!job.hit) {
      job.computed = cache_.match(job.prompt->reusable(options_.block_size)) * options_.block_size;
      job.hit = job.computed;
    }
    const std::size_t tokens = std::min(room, job.turn.prompt_tokens - job.computed);
    duration += scenario_.timing.prefill(tokens, job.computed);
    job.computed += tokens;
    room -= tokens;
    if (room == 0 || !scenario_.chunk_tokens) break;
  }
  const double seconds = noise_.apply(options_.slowdown * to_seconds(duration));
  busy_seconds_ += seconds;
  agenda_.after(seconds, [this] { end_step(); });
}

void PrefillRank::end_step() {
  for (; !jobs_.empty() && jobs_.front().computed == jobs_.front().turn.prompt_tokens;
       jobs_.pop_front()) {
    cache(jobs_.front());
    options_.finish(jobs_.front().id, jobs_.front().hit.value_or(0));
  }
  begin_step();
}

// A block's hash serves as the engine's handle for it.
void PrefillRank::cache(const Job& job) {
  const auto hashes = job.prompt->hashes(options_.block_size);
  const std::size_t held = cache_.match(hashes);
  routing::BlocksRemoved removed{cache_.use(hashes)};
  routing::BlocksStored stored;
  if (held > 0) stored.parent = hashes[held - 1];
  for (std::size_t block = held, end = cache_.match(hashes); block < end; ++block)
    stored.blocks.push_back({hashes[block], job.turn.blocks[block]});
  const std::array<routing::KvEvent, 2> events{std::move(removed), std::move(stored)};
  options_.publish(events);
}

}  // namespace baton::replay
