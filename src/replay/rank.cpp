#include "rank.h"

#include <cmath>

namespace baton::replay {

Noise::Noise(double relative_deviation, std::uint64_t seed)
    : sigma_(std::sqrt(std::log1p(relative_deviation * relative_deviation))), random_(~seed) {}

double Noise::apply(double seconds) {
  return seconds * std::exp(sigma_ * normal_(random_) - sigma_ * sigma_ / 2);
}

Rank::Rank(const Scenario& scenario, Agenda& agenda, Noise& noise, TokenGaps& gaps, Options options)
    : scenario_(scenario),
      agenda_(agenda),
      noise_(noise),
      gaps_(gaps),
      options_(std::move(options)),
      cache_(options_.cache_tokens / options_.block_size) {}

std::size_t Rank::hit(const Prompt& prompt) const {
  return cache_.match(prompt.blocks->reusable(options_.block_size)) * options_.block_size;
}

std::size_t Rank::queued_tokens() const {
  std::size_t tokens = 0;
  for (const Job& job : jobs_) tokens += job.hit ? 0 : job.prompt.turn.prompt_tokens;
  return tokens;
}

void Rank::compute(Prompt prompt, const Rank* lender) {
  jobs_.push_back({std::move(prompt), lender});
  if (!step_end_) begin_step();
}

// Returns the time of its fetch, for which the rank does nothing else.
Duration Rank::start(Job& job) const {
  const std::size_t own = hit(job.prompt);
  job.hit = job.computed = std::max(own, job.lender != nullptr ? job.lender->hit(job.prompt) : 0);
  return from_seconds(static_cast<double>(job.computed - own) *
                      scenario_.fetch_seconds_per_token.value_or(0));
}

void Rank::begin_step() {
  step_end_.reset();
  if (jobs_.empty()) return;

  Duration duration = scenario_.timing.prefill_overhead();
  std::size_t room = scenario_.chunk_tokens.value_or(SIZE_MAX);
  for (Job& job : jobs_) {
    if (!job.hit) duration += start(job);
    const std::size_t tokens = std::min(room, job.prompt.turn.prompt_tokens - job.computed);
    duration += scenario_.timing.prefill(tokens, job.computed);
    job.computed += tokens;
    room -= tokens;
    if (room == 0 || !scenario_.chunk_tokens) break;
  }
  const double seconds = noise_.apply(options_.slowdown * to_seconds(duration));
  busy_seconds_ += seconds;
  for (Reply& reply : replies_) pause(reply, from_seconds(seconds));
  // The batch holds the replies' next tokens too.
  step_end_ = agenda_.now() + from_seconds(seconds) +
              (replies_.empty() ? Duration() : scenario_.timing.decode_step());
  agenda_.at(*step_end_, [this] { end_step(); });
}

void Rank::end_step() {
  for (; !jobs_.empty() && jobs_.front().computed == jobs_.front().prompt.turn.prompt_tokens;
       jobs_.pop_front()) {
    cache(jobs_.front().prompt.turn.blocks);
    options_.finish_prompt(jobs_.front().prompt.id, jobs_.front().hit.value_or(0));
  }
  begin_step();
}

void Rank::decode(Prompt prompt) {
  cache(prompt.turn.blocks);
  // A reply keeps the pace that its rank's load gives it at its start.
  running_tokens_ += prompt.turn.prompt_tokens;
  const double step = noise_.apply(scenario_.timing.decode_step_seconds +
                                   scenario_.timing.decode_seconds_per_token *
                                       static_cast<double>(running_tokens_));
  const TimePoint due =
      agenda_.now() + from_seconds(step * static_cast<double>(prompt.turn.output_tokens));
  replies_.push_back({std::move(prompt), step, due});
  if (step_end_ > agenda_.now()) pause(replies_.back(), *step_end_ - agenda_.now());
  end_reply_when_due(std::prev(replies_.end()));
}

void Rank::pause(Reply& reply, Duration duration) {
  if (reply.long_gaps + 1 >= reply.prompt.turn.output_tokens) return;
  reply.due += duration;
  ++reply.long_gaps;
  gaps_.add(reply.step_seconds + to_seconds(duration), 1);
}

void Rank::end_reply_when_due(std::list<Reply>::iterator reply) {
  agenda_.at(reply->due, [this, reply] {
    if (reply->due > agenda_.now()) return end_reply_when_due(reply);
    const routing::RequestId id = reply->prompt.id;
    const Turn& turn = reply->prompt.turn;
    gaps_.add(reply->step_seconds,
              std::max<std::size_t>(turn.output_tokens, 1) - 1 - reply->long_gaps);
    running_tokens_ -= turn.prompt_tokens;
    replies_.erase(reply);
    // A trace does not tell a reply's tokens, so they take room and match no later prompt.
    std::vector<std::uint64_t> contents = turn.blocks;
    contents.resize((turn.prompt_tokens + turn.output_tokens) / options_.block_size,
                    routing::chain_hash(id, 0));
    cache(contents);
    options_.finish_reply(id);
  });
}

// A block's hash serves as the engine's handle for it.
void Rank::cache(std::span<const std::uint64_t> contents) {
  if (options_.cache_tokens == 0) return;
  const routing::PromptBlocks blocks(0, options_.block_size, contents);
  const auto hashes = blocks.hashes(options_.block_size);
  const std::size_t held = cache_.match(hashes);
  routing::BlocksRemoved removed{cache_.use(hashes)};
  routing::BlocksStored stored;
  if (held > 0) stored.parent = hashes[held - 1];
  for (std::size_t block = held, end = cache_.match(hashes); block < end; ++block)
    stored.blocks.push_back({hashes[block], contents[block]});
  const std::array<routing::KvEvent, 2> events{std::move(removed), std::move(stored)};
  options_.publish(events);
}

}  // namespace baton::replay
