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
// And by this much more for each cacheful by which it overflows one target, if another has room.
constexpr double kOverflowPrice = 12;
// A guess this small must not outweigh taking turns.
constexpr double kNegligibleSeconds = 1e-6;
// What each running request costs a newcomer, in tokens of prefill.
constexpr double kRunningRequestTokens = 32;
// For a rank that decodes too, on which the request would wait for memory.
constexpr double kNoRoomSeconds = 10;

// A decode rank computes only a prompt of which it holds this share. The rest is prefill's work.
constexpr double kLeastHeldShare = 0.25;
// It is never as busy with prompts as a prefill rank can be.
constexpr double kMaxDecodeQueuePrice = 0.5;
// What it spares a request: a second call, and the end of a transfer.
constexpr double kHandoffSeconds = 0.005;
// A prompt with no history of its own there goes to it only to spare a wait longer than this.
constexpr double kNoHistorySeconds = 0.1;
// A prefill that is expected to pause fewer replies than this is taken to pause none.
constexpr double kLikelyReplies = 0.05;

// A conversation stays on its decode rank, since a second copy of it would evict another. Each
// token that the rank holds outweighs this many of load, up to a bound that yields to a lack of
// room.
constexpr double kAffinity = 20;
constexpr double kMostAffinity = 1.5;
constexpr double kNoRoomPrice = 2 + kMostAffinity;
// New conversations go where the cache has the most room, and where no prefill would pause them.
constexpr double kCacheInUsePrice = 2;
constexpr double kPausedSecondPrice = 0.1;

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
// Nor does it matter once this share of them could be fetched back.
constexpr double kMostlyCopied = 0.9;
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

double busy_share(const Ledger& ledger, double to_rate) {
  return ledger.traffic.seconds_sum() * to_rate / static_cast<double>(ledger.prefill_targets);
}

double queue_price(double busy) {
  return busy < 1 ? std::min(kMaxQueuePrice, kQueuePrice * busy / (1 - busy)) : kMaxQueuePrice;
}

// Those that come back for a target's cache during a prefill wait half of its time on average, if
// they do not go elsewhere. They always can if their prefix can be fetched.
double delay_to_returns(const Ledger& ledger, TargetId id, double seconds, double to_rate) {
  const double bound =
      ledger.traffic.of(id).returns_sum * to_rate * (1 - ledger.traffic.copied_share());
  const double delay = bound * seconds * seconds / 4;
  return delay > kNegligibleSeconds ? delay : 0;
}

// A prompt takes the same room whether it is computed or fetched. What it pushes out is as dear to
// compute again as the prompt itself, unless that can be fetched back.
double eviction_cost(const Ledger& ledger, TargetId id, const Supply& computed,
                     bool fits_elsewhere) {
  const double used = (ledger.traffic.of(id).used_tokens + computed.new_tokens) /
                      ledger.targets[id].capacity_tokens;
  const double in_use = std::min(kMaxShareInUse, used);
  const double copied = ledger.traffic.copied_share();
  const double loss =
      std::lerp(computed.seconds, ledger.model.seconds({.fetched = computed.new_tokens}),
                copied * copied * copied);
  const double overflow = fits_elsewhere ? std::clamp(used - 1, 0.0, 1.0) : 0;
  return (kEvictionPrice * in_use * in_use * in_use + kOverflowPrice * overflow) * loss;
}

// Each conversation that a newcomer evicted would be computed again, and evict the next. So it
// waits for room, though not past its patience.
double cache_room_time(const Ledger& ledger, TargetId id, const Line::Place& place) {
  const Traffic::OfTarget& traffic = ledger.traffic.of(id);
  if (place.seconds <= kIntrusiveSeconds || ledger.targets[id].role == Role::decode ||
      ledger.traffic.copied_share() > kMostlyCopied ||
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
  return settings_.hold ? make_target_lines(planner) : Chooser::make_discipline(planner);
}

Ranking Predictive::rank_prefill(const Question& question) {
  const Ledger& ledger = question.ledger;
  const std::size_t tokens = question.request.prompt->tokens();
  const double to_rate = ledger.traffic.to_rate(question.now);
  const bool on_decode = question.way == Way::decode;
  const double price = std::min(queue_price(busy_share(ledger, to_rate)),
                                on_decode ? kMaxDecodeQueuePrice : kMaxQueuePrice);
  const double per_token = ledger.model.seconds_per_token();
  const bool fits_somewhere = std::ranges::any_of(question.targets, [&](TargetId id) {
    return ledger.traffic.of(id).used_tokens + static_cast<double>(tokens) <=
           ledger.targets[id].capacity_tokens;
  });

  Ranking ranking;
  float last_credit = -1;
  Supply computed;
  for (const TargetId id : question.targets) {
    const Target& target = ledger.targets[id];
    const float credit =
        std::max(question.hits.credits[id], on_decode ? 0 : question.common_credit);
    if (on_decode && credit < kLeastHeldShare * static_cast<double>(tokens)) continue;
    if (credit != std::exchange(last_credit, credit)) computed = Supply::computed(question, credit);
    const auto supply = question.way == Way::fetch ? Supply::fetched(question, id) : computed;
    if (!supply) continue;
    const double own = target.slowness * supply->seconds;
    // Work is priced at a typical worker's speed: lost cache is the same harm anywhere.
    double cost = target.backlog.wait(question.now) + own + price * supply->seconds;
    if (cost > ranking.bar()) continue;

    cost += delay_to_returns(ledger, id, own, to_rate) + pause_cost(question, id, own);
    if (on_decode && credit <= question.common_credit) cost += kNoHistorySeconds;
    // A decode rank gets the request and its cache whichever way it takes.
    if (!on_decode) {
      cost += kHandoffSeconds + eviction_cost(ledger, id, computed, fits_somewhere);
      cost += kRunningRequestTokens * per_token * static_cast<double>(target.load.requests);
    }
    cost += target.slowness * per_token * static_cast<double>(target.others_load.prefill_tokens);
    if (cost > ranking.bar() || std::isinf(cost)) continue;

    const Line::Place place{.key = line_key(question, own),
                            .seconds = own,
                            .new_tokens = supply->new_tokens,
                            .tenant = question.request.tenant};
    cost += std::max(0.0, cache_room_time(ledger, id, place) - question.now);
    const Line::Position position = target.line.position_of(place);
    cost += position.seconds_ahead + own * static_cast<double>(position.requests_behind);
    if (target.role != Role::prefill && !target.has_room_for(tokens)) cost += kNoRoomSeconds;
    ranking.offer({id, cost, target.last_chosen});
  }
  return ranking;
}

// Of the replies on a target that a prefill of that length would pause. It is infinite if they must
// not be paused for so long.
double Predictive::pause_cost(const Question& question, TargetId id, double seconds) const {
  const Ledger& ledger = question.ledger;
  const Target& target = ledger.targets[id];
  if (target.role == Role::prefill || (target.role == Role::both && !target.takes_handoffs))
    return 0;
  // Hand-offs that come meanwhile wait for half of it on average.
  const double newcomers =
      ledger.traffic.handoffs_sum() * ledger.traffic.to_rate(question.now) * seconds /
      (2.0 * static_cast<double>(std::max<std::size_t>(ledger.decode_targets, 1)));
  // Those that it has yet to compute will be replies by then.
  const auto running = static_cast<double>(target.load.requests + target.line.size());
  const double replies = running / static_cast<double>(target.parallelism) + newcomers;
  const double gap = ledger.pauses.usual_gap() + target.backlog.wait(question.now) + seconds;
  const bool is_too_long =
      settings_.token_gap && gap > *settings_.token_gap && replies > kLikelyReplies;
  // A `both` worker may be all that there is.
  if (target.role == Role::both) return seconds * replies + (is_too_long ? kNoRoomSeconds : 0);
  if (is_too_long) return HUGE_VAL;
  return replies > 0 ? seconds * replies * ledger.pauses.price(seconds * replies) : 0;
}

// Its costs are shares of a target's memory and of its slots.
Ranking Predictive::rank_decode(const Question& question) {
  const Ledger& ledger = question.ledger;
  const std::size_t tokens = question.request.prompt->tokens();
  Ranking ranking;
  for (const TargetId id : question.targets) {
    const Target& target = ledger.targets[id];
    const double held = question.hits.credits[id];
    const double own_history = std::max(0.0, held - question.common_credit);
    double cost =
        target.fill_with(tokens) + static_cast<double>(target.load.requests) / target.max_running;
    cost -= std::min(kMostAffinity, (held + kAffinity * own_history) / target.capacity_tokens);
    if (target.has_cache)
      cost += kCacheInUsePrice * ledger.traffic.of(id).used_tokens / target.capacity_tokens;
    cost += kPausedSecondPrice * target.backlog.wait(question.now);
    if (cost > ranking.bar()) continue;
    ranking.offer(
        {id, target.has_room_for(tokens) ? cost : cost + kNoRoomPrice, target.last_chosen});
  }
  return ranking;
}

Line::Place Predictive::place_in_line(const Question& question, TargetId target,
                                      const Supply& supply, RequestId id) {
  const double seconds = question.ledger.targets[target].slowness * supply.seconds;
  // It is short only if it follows the request whose prefix it counts on.
  const double key = line_key(question, seconds);
  const auto tokens = static_cast<double>(question.request.prompt->tokens());
  return {.request = id,
          .key = std::max(key, question.hits.provider_key(target).value_or(key)),
          .seconds = seconds,
          .new_tokens = supply.new_tokens,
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
  const double cache_room_at = cache_room_time(ledger, id, place);
  // Holding one prompt back for another would leave the rest of such a target idle.
  if (target.parallelism > 1 || target.backlog.size() == 0) return cache_room_at;
  // The overhead of the running prompts is left out. It may be latency, which they all wait out
  // together.
  const double overhead = target.slowness * ledger.model.seconds_per_request();
  const double per_token = target.slowness * ledger.model.seconds_per_token();
  const double lead = std::max(
      {overhead, kLeadTokens * per_token, kBatchTokens * per_token + overhead - place.seconds});
  const Backlog& backlog = target.backlog;
  double time = backlog.free_at() - overhead * static_cast<double>(backlog.size()) - lead;
  if (is_shared(place)) time = shared_release_time(ledger, backlog, place, time);
  return std::max(cache_room_at, time);
}

}  // namespace baton::routing
