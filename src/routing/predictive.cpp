#include "predictive.h"

#include <cmath>

#include "discipline.h"

namespace baton::routing {
namespace {

// The constants were tuned in replay, on a chat trace and a coding trace. docs/routing.md has the
// reasoning.

// A second of prefill lengthens the queues of those who come later: by this much at half load.
constexpr double kQueuePrice = 0.7;
constexpr double kMaxQueuePrice = 4;
// And it pushes other prefixes out: by this much on a target whose whole cache is in use.
constexpr double kEvictionPrice = 4;
// Beyond this share in use, what is pushed out would not have lasted anyway.
constexpr double kMaxShareInUse = 0.8;
// A guess this small must not outweigh taking turns.
constexpr double kNegligibleSeconds = 1e-6;
// What each running request costs a newcomer, in tokens of prefill.
constexpr double kRunningRequestTokens = 32;
// For a `both` worker on which the request would wait for memory.
constexpr double kNoRoomSeconds = 10;

// A step of priority counts as having come this much earlier.
constexpr double kPrioritySeconds = 30;
constexpr std::int64_t kMaxPriority = 100;

// An engine gets its next prompt while it still has this many tokens to compute.
constexpr double kLeadTokens = 128;
// Prompts that fit whole into a batch of this many tokens are not held back from it.
constexpr double kBatchTokens = 1024;

// What an engine has been sent cannot make way for another tenant. So where there are several, it
// is sent no more than fills a batch of this many tokens, within these bounds on the seconds ahead.
constexpr double kSharedBatchTokens = 4096;
constexpr double kLeastSharedLead = 0.1;
constexpr double kMostSharedLead = 0.5;
// If the rank is late beyond that, the next prompt waits this many times as long again.
constexpr double kSharedLateness = 3;

// A prefill this long is kept out of a cache that is full of running conversations.
constexpr double kIntrusiveSeconds = 3;
// That is so if this share of what it lately used was used again, and they come back this often.
constexpr double kReusedShare = 0.65;
constexpr double kReturnsPerSecond = 0.05;
// A fleet that is less busy than this has the time to compute them again.
constexpr double kBusyShare = 0.55;
// After this long with no return they are taken to have ended.
constexpr double kQuietSeconds = 15;

// For how long after its arrival a prefill of that length lets shorter ones overtake it. It rises
// steeply, since under overload a long prompt that goes ahead evicts many short ones' prefixes.
double patience(double seconds) {
  return 20 * std::sqrt(seconds) + seconds * (8 + 4 * seconds);
}

// The lowest leaves a line first.
double line_key(const Question& question, double seconds) {
  const auto priority =
      static_cast<double>(std::clamp(question.request.priority, -kMaxPriority, kMaxPriority));
  return question.arrival + patience(seconds) - kPrioritySeconds * priority;
}

double typical_seconds(const Question& question, float credit) {
  const auto tokens = static_cast<double>(question.request.prompt->tokens());
  return question.ledger.model.seconds(PrefillWork::of(tokens, credit));
}

double busy_share(const Ledger& ledger, double to_rate) {
  return ledger.traffic.seconds_sum() * to_rate / static_cast<double>(ledger.prefill_targets);
}

double queue_price(double busy) {
  return busy < 1 ? std::min(kMaxQueuePrice, kQueuePrice * busy / (1 - busy)) : kMaxQueuePrice;
}

// Each conversation that a newcomer evicted would be computed again, and evict the next. So it
// waits for room, though not past its patience.
double cache_room_time(const Ledger& ledger, TargetId id, const Line::Place& place) {
  const Traffic::OfTarget& traffic = ledger.traffic.of(id);
  if (place.seconds <= kIntrusiveSeconds ||
      traffic.used_tokens + place.new_tokens <= ledger.targets[id].capacity_tokens ||
      traffic.reused_tokens <= kReusedShare * traffic.used_tokens)
    return 0;
  const double to_rate = ledger.traffic.to_rate(traffic.last_return);
  const bool matters =
      traffic.returns_sum * to_rate > kReturnsPerSecond && busy_share(ledger, to_rate) > kBusyShare;
  return matters ? std::min(place.key, traffic.last_return + kQuietSeconds) : 0;
}

bool is_shared(const Line::Place& place) {
  return place.tenant.fraction < 1;
}

// `time` is when the prompt would be sent if there were no other tenant.
double shared_release_time(const Ledger& ledger, const Backlog& backlog, const Line::Place& place,
                           double time) {
  const double like_it_ahead = kSharedBatchTokens / (place.new_tokens + 1) - 2;
  const double lead = std::clamp(like_it_ahead * place.seconds, kLeastSharedLead, kMostSharedLead);
  time = std::max(time, backlog.free_at() - lead);
  // An overlap that was learned wrongly must not let the whole line go at once.
  const double safe_size = lead / place.seconds + 2 * static_cast<double>(backlog.proven_size());
  if (ledger.tail.share() > 0 && static_cast<double>(backlog.size()) > safe_size)
    time = std::max(time, backlog.first_due() + 2 * kMostSharedLead);
  // A batch of short prompts ends later than the first of them was due.
  const double late = time - backlog.first_due() - (like_it_ahead >= 1 ? lead : -lead);
  return backlog.size() > 1 && late > 0 ? time + kSharedLateness * late : time;
}

}  // namespace

std::unique_ptr<Discipline> Predictive::make_discipline(Planner& planner) const {
  return holds_ ? make_target_lines(planner) : Chooser::make_discipline(planner);
}

Ranking Predictive::rank_prefill(const Question& question) {
  const Ledger& ledger = question.ledger;
  const std::span<const float> credits = question.hits.credits;
  const std::size_t tokens = question.request.prompt->tokens();
  const double to_rate = ledger.traffic.to_rate(question.now);
  const double price = queue_price(busy_share(ledger, to_rate));
  const double per_token = ledger.model.seconds_per_token();
  const double per_request = kRunningRequestTokens * per_token;

  Ranking ranking;
  float last_credit = -1;
  double work = 0;  // is priced at a typical worker's speed: lost cache is the same harm anywhere
  for (const TargetId id : question.targets) {
    const Target& target = ledger.targets[id];
    const float credit = std::max(credits[id], question.common_credit);
    if (credit != std::exchange(last_credit, credit)) work = typical_seconds(question, credit);
    const double own = target.slowness * work;
    double cost = target.backlog.wait(question.now) + own + price * work;
    if (cost > ranking.bar()) continue;

    // Those that come back for this target's cache meanwhile wait half of our time on average, if
    // they do not go elsewhere.
    const Traffic::OfTarget& traffic = ledger.traffic.of(id);
    const double their_wait = traffic.returns_sum * to_rate * own * own / 4;
    if (their_wait > kNegligibleSeconds) cost += their_wait;
    const double in_use =
        std::min(kMaxShareInUse, (traffic.used_tokens + static_cast<double>(tokens) - credit) /
                                     target.capacity_tokens);
    cost += kEvictionPrice * in_use * in_use * in_use * work;
    cost += per_request * static_cast<double>(target.load.requests);
    cost += target.slowness * per_token * static_cast<double>(target.others_load.prefill_tokens);
    if (cost > ranking.bar()) continue;

    const Line::Place place{.key = line_key(question, own),
                            .seconds = own,
                            .new_tokens = static_cast<double>(tokens) - credit,
                            .tenant = question.request.tenant};
    cost += std::max(0.0, cache_room_time(ledger, id, place) - question.now);
    const Line::Position position = target.line.position_of(place);
    cost += position.seconds_ahead + own * static_cast<double>(position.requests_behind);
    if (target.role == Role::both && !target.has_room_for(tokens)) cost += kNoRoomSeconds;
    ranking.offer({id, cost, target.last_chosen});
  }
  return ranking;
}

Ranking Predictive::rank_decode(const Question& question) {
  const Ledger& ledger = question.ledger;
  const std::size_t tokens = question.request.prompt->tokens();
  Ranking ranking;
  for (const TargetId id : question.targets) {
    const Target& target = ledger.targets[id];
    const auto held_already = static_cast<std::size_t>(question.hits.credits[id]);
    const double cost = target.fill_with(tokens - held_already) +
                        static_cast<double>(target.load.requests) / target.max_running;
    if (cost > ranking.bar()) continue;
    // Either share is at most 1 on a target that has room.
    ranking.offer({id, target.has_room_for(tokens) ? cost : cost + 2, target.last_chosen});
  }
  return ranking;
}

Line::Place Predictive::place_in_line(const Question& question, TargetId target, RequestId id) {
  const Ledger& ledger = question.ledger;
  const double seconds =
      ledger.targets[target].slowness * typical_seconds(question, question.hits.credits[target]);
  // It is short only if it follows the request whose prefix it counts on.
  const double key = line_key(question, seconds);
  const auto tokens = static_cast<double>(question.request.prompt->tokens());
  return {.request = id,
          .key = std::max(key, question.hits.provider_key(target).value_or(key)),
          .seconds = seconds,
          .new_tokens = tokens - question.hits.credits[target],
          .may_slip_ahead = tokens <= kBatchTokens && question.request.priority >= 0,
          .has_priority = question.request.priority > 0,
          .tenant = question.request.tenant};
}

double Predictive::wait(const Question& question, TargetId id, const Line::Place& place) {
  const Target& target = question.ledger.targets[id];
  return std::max(cache_room_time(question.ledger, id, place) - question.now,
                  target.backlog.wait(question.now) + target.line.position_of(place).seconds_ahead);
}

bool Predictive::may_go_early(const Ledger& ledger, TargetId id, const Line::Place& place) {
  return cache_room_time(ledger, id, place) == 0 &&
         (!is_shared(place) || ledger.targets[id].backlog.size() <= 1);
}

// One tenant's prompt that is kept out of the cache does not hold up the next tenant's.
const Line::Place& Predictive::next_to_leave(const Ledger& ledger, TargetId id, double now) {
  const auto firsts = ledger.targets[id].line.firsts();
  if (firsts.size() == 1) return *firsts[0];
  return *std::ranges::min(firsts, {}, [&](const Line::Place* first) {
    return std::max(now, cache_room_time(ledger, id, *first));
  });
}

double Predictive::release_time(const Ledger& ledger, TargetId id, const Line::Place& place) {
  const Target& target = ledger.targets[id];
  const double has_cache_room = cache_room_time(ledger, id, place);
  // Holding one prompt back for another would leave the rest of such a target idle.
  if (target.parallelism > 1 || target.backlog.size() == 0) return has_cache_room;
  // The overhead of the running prompts is left out. It may be latency, which they all wait out
  // together.
  const double overhead = target.slowness * ledger.model.seconds_per_request();
  const double per_token = target.slowness * ledger.model.seconds_per_token();
  const double lead = std::max(
      {overhead, kLeadTokens * per_token, kBatchTokens * per_token + overhead - place.seconds});
  const Backlog& backlog = target.backlog;
  double time = backlog.free_at() - overhead * static_cast<double>(backlog.size()) - lead;
  if (is_shared(place)) time = shared_release_time(ledger, backlog, place, time);
  return std::max(has_cache_room, time);
}

}  // namespace baton::routing
