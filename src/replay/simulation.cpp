#include "baton/replay/simulation.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "baton/routing/router.h"

#include "agenda.h"
#include "members.h"
#include "rank.h"
#include "warming.h"

namespace baton::replay {
namespace {

using routing::RequestId;

constexpr double kStartWindowSeconds = 20 * 60;

Latency summarize(std::vector<double> seconds) {
  if (seconds.empty()) return {};
  std::ranges::sort(seconds);
  const auto count = static_cast<double>(seconds.size());
  const auto at = [&](double share) {
    return seconds[static_cast<std::size_t>(share * (count - 1))];
  };
  return {std::reduce(seconds.begin(), seconds.end()) / count, at(0.5), at(0.9), at(0.99)};
}

// A request, from its arrival to the end of its reply.
struct Flight {
  const Conversation& conversation;
  std::size_t turn_number;
  TimePoint arrival;
  std::shared_ptr<const routing::PromptBlocks> prompt;
  std::optional<routing::Decision> decision;
  std::optional<TimePoint> first_token;
  std::size_t hit = 0;

  const Turn& turn() const { return conversation.turns[turn_number]; }
  const routing::Route& route() const { return decision->route; }
  routing::WorkerId decode_rank() const { return route().decode.value_or(route().prefill).worker; }
  std::size_t decode_tokens() const { return turn().prompt_tokens + turn().output_tokens; }
};

// A decode rank's memory for running requests.
struct DecodeRoom {
  std::size_t held_tokens = 0;
  std::size_t running = 0;
  std::deque<RequestId> waiting;  // for room
};

// The router's workers are the prefill ranks, the decode ranks, the `both` ranks, and then
// those that a scaler adds.
class Simulation {
 public:
  Simulation(const Trace& trace, const Scenario& scenario, const Hooks& hooks)
      : trace_(trace),
        scenario_(scenario),
        hooks_(hooks),
        router_(scenario.routing,
                scenario.prefill_ranks + scenario.decode_ranks + scenario.both_ranks),
        noise_(scenario.noise, scenario.seed) {
    for (const Role role : routing::kRoles) {
      for (std::size_t i = 0; i < scenario.ranks()[role]; ++i) bring_up(add_rank(role));
      warm_caches(trace, caching_ranks_[role]);
    }
  }

  Report run() {
    std::mt19937_64 random(scenario_.seed);
    for (const Conversation& conversation : trace_.conversations) {
      const double start =
          conversation.has_start
              ? 0
              : kStartWindowSeconds * static_cast<double>(random() >> 11) * 0x1p-53;
      schedule_turn(conversation, 0, start);
      turns_ += conversation.turns.size();
    }
    if (hooks_.scaler != nullptr) {
      changes_.push_back({0, members_.ordered()});
      plan_scaling();
    }
    while (agenda_.run_next()) advance_router();

    Report report{.requests = requests_,
                  .rejected = rejected_,
                  .ttft = summarize(std::move(first_token_seconds_)),
                  .token_gap = gaps_.summarize(),
                  .ways = ways_};
    const auto share = [](double part, double whole) { return whole > 0 ? part / whole : 0; };
    double busy_seconds = 0;
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      if (members_[rank].role != Role::decode) busy_seconds += ranks_[rank].busy_seconds();
    }
    report.hit_rate =
        share(static_cast<double>(cached_tokens_), static_cast<double>(prompt_tokens_));
    report.prefill_utilization = share(busy_seconds, prefill_rank_seconds());
    report.within_targets =
        share(static_cast<double>(within_targets_), static_cast<double>(requests_));
    if (hooks_.scaler != nullptr) {
      const auto seconds = members_.rank_seconds(last_arrival_);
      report.scaling = {(seconds.prefill + seconds.decode + seconds.both) / 3600,
                        std::move(changes_)};
    }
    report.requests_per_second =
        share(static_cast<double>(requests_), to_seconds(last_arrival_ - Agenda::kStart));
    return report;
  }

 private:
  double prefill_rank_seconds() const {
    if (hooks_.scaler == nullptr) {
      return to_seconds(last_first_token_ - Agenda::kStart) *
             static_cast<double>(scenario_.prefill_ranks + scenario_.both_ranks);
    }
    const auto seconds = members_.rank_seconds(last_first_token_);
    return seconds.prefill + seconds.both;
  }

  routing::WorkerSpec spec_of(Role role) const {
    routing::WorkerSpec spec{.role = role,
                             .block_size = trace_.block_size,
                             .max_prompt_tokens = INT32_MAX,
                             .context_tokens = INT32_MAX,
                             .capacity_tokens = scenario_.cache_tokens,
                             .computes_prompts = scenario_.prefill_on_decode,
                             .shares_prefixes = scenario_.fetch_seconds_per_token.has_value()};
    if (role == Role::prefill) return spec;
    spec.context_tokens = scenario_.decode_tokens.value_or(INT32_MAX);
    spec.max_prompt_tokens = spec.context_tokens - 1;
    spec.max_running = scenario_.max_running.value_or(INT32_MAX);
    spec.takes_handoffs = role == Role::both && scenario_.both_take_handoffs;
    if (role == Role::decode && !spec.computes_prompts && !spec.shares_prefixes)
      spec.block_size.reset();
    if (!spec.block_size || scenario_.decode_tokens) spec.capacity_tokens = spec.context_tokens;
    return spec;
  }

  std::size_t add_rank(Role role) {
    const std::size_t rank = members_.add(role, agenda_.now());
    const routing::WorkerSpec spec = spec_of(role);
    const Rank::Options options{
        .block_size = trace_.block_size,
        .cache_tokens = spec.block_size
                            ? static_cast<std::size_t>(scenario_.cache_share *
                                                       static_cast<double>(*spec.capacity_tokens))
                            : 0,
        .slowdown = role != Role::decode && rank < scenario_.slow_ranks ? scenario_.slowdown : 1,
        .publish = [this, rank](auto events) { router_.apply(rank, 0, events); },
        .finish_prompt = [this](RequestId id, std::size_t hit) { hand_over(id, hit); },
        .finish_reply = [this](RequestId id) { finish(id); }};
    ranks_.emplace_back(scenario_, agenda_, noise_, gaps_, options);
    rooms_.emplace_back();
    return rank;
  }

  void bring_up(std::size_t rank) {
    if (!members_.come_up(rank)) return;
    const Role role = members_[rank].role;
    router_.enrol(rank);
    router_.set_up(rank, spec_of(role));
    if (ranks_[rank].cache_tokens() > 0) caching_ranks_[role].push_back(&ranks_[rank]);
  }

  void remove_rank(Role role) {
    const std::size_t rank = members_.remove(role, agenda_.now());
    std::erase(caching_ranks_[role], &ranks_[rank]);
    if (rank < router_.specs().size()) router_.retire(rank);
  }

  void plan_scaling() {
    agenda_.at(agenda_.now() + hooks_.scaler->interval(), [this] {
      if (requests_ == turns_) return;
      resize(hooks_.scaler->decide(view(), agenda_.now()));
      plan_scaling();
    });
  }

  void resize(const Counts& wanted) {
    for (const Role role : routing::kRoles) {
      if (scenario_.ranks()[role] == 0) continue;
      while (members_.ordered()[role] > std::max<std::size_t>(wanted[role], 1)) remove_rank(role);
      while (members_.ordered()[role] < wanted[role])
        agenda_.after(scenario_.startup_seconds, [this, rank = add_rank(role)] { bring_up(rank); });
    }
    if (members_.ordered() != changes_.back().ranks)
      changes_.push_back({to_seconds(agenda_.now() - Agenda::kStart), members_.ordered()});
  }

  FleetView view() const {
    FleetView fleet{.survey = router_.survey(), .ordered = members_.ordered()};
    std::vector<std::size_t> queued(ranks_.size());
    std::vector<std::size_t> kv_tokens(ranks_.size());
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      for (const RequestId id : rooms_[rank].waiting) {
        const Flight& flight = flights_.at(id);
        queued[flight.route().prefill.worker] += flight.turn().prompt_tokens;
        kv_tokens[rank] += flight.decode_tokens();
      }
    }
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      if (members_[rank].state != Members::State::up) continue;
      fleet.ranks.push_back(
          {.role = members_[rank].role,
           .queued_tokens =
               queued[rank] + ranks_[rank].queued_tokens() + held_for(rank, fleet.survey),
           .kv_tokens = kv_tokens[rank] + rooms_[rank].held_tokens,
           .capacity_tokens = scenario_.decode_tokens.value_or(scenario_.cache_tokens)});
    }
    return fleet;
  }

  // A rank's part of the prompt tokens that wait in the router.
  std::size_t held_for(std::size_t rank, const routing::Survey& survey) const {
    if (router_.waiting() == 0) return 0;
    if (scenario_.routing.policy == routing::Policy::predictive)
      return held_tokens_ * router_.status(rank).front().waiting / router_.waiting();
    if (members_[rank].role == Role::decode) return 0;
    return held_tokens_ / (survey.roles.prefill.ranks + survey.roles.both.ranks);
  }

  Rank::Prompt prompt_of(RequestId id) const {
    const Flight& flight = flights_.at(id);
    return {id, flight.turn(), flight.prompt};
  }

  void schedule_turn(const Conversation& conversation, std::size_t number, double extra_delay = 0) {
    if (number == conversation.turns.size()) return;
    const double delay = (extra_delay + conversation.turns[number].delay) / scenario_.speed;
    agenda_.after(delay, [this, &conversation, number] { arrive(conversation, number); });
  }

  void arrive(const Conversation& conversation, std::size_t number) {
    const Turn& turn = conversation.turns[number];
    const auto prompt =
        std::make_shared<routing::PromptBlocks>(turn.prompt_tokens, trace_.block_size, turn.blocks);
    const RequestId id = ++requests_;
    flights_.emplace(id, Flight{conversation, number, agenda_.now(), prompt});
    last_arrival_ = agenda_.now();
    prompt_tokens_ += turn.prompt_tokens;
    held_tokens_ += turn.prompt_tokens;
    if (turn.given.end > 0) {
      for (const Role role : routing::kRoles)
        give_blocks(prompt_of(id), trace_.block_size, caching_ranks_[role]);
    }
    router_.submit(
        id, {.prompt = prompt, .output_tokens = std::max<std::size_t>(turn.output_tokens, 1)},
        agenda_.now());
  }

  void advance_router() {
    for (routing::Outcome& outcome : router_.advance(agenda_.now())) {
      Flight& flight = flights_.at(outcome.request);
      held_tokens_ -= flight.turn().prompt_tokens;
      if (!outcome.decision) {
        ++rejected_;
        end_flight(outcome.request);
        continue;
      }
      flight.decision.emplace(std::move(*outcome.decision));
      members_.begin_request(flight.route().prefill.worker);
      members_.begin_request(flight.decode_rank());
      ++ways_.at(std::to_underlying(flight.route().way));
      DecodeRoom& room = rooms_[flight.decode_rank()];
      room.waiting.push_back(outcome.request);
      admit_waiting(room);
    }
    const auto due = router_.next_release();
    if (due && std::exchange(timer_, *due) != *due) agenda_.at(*due, [] {});
  }

  void admit_waiting(DecodeRoom& room) {
    for (; !room.waiting.empty(); room.waiting.pop_front()) {
      const RequestId id = room.waiting.front();
      const Flight& flight = flights_.at(id);
      if (room.held_tokens + flight.decode_tokens() > scenario_.decode_tokens.value_or(SIZE_MAX) ||
          room.running >= scenario_.max_running.value_or(SIZE_MAX))
        return;
      ++room.running;
      room.held_tokens += flight.decode_tokens();
      const routing::Route& route = flight.route();
      ranks_[route.prefill.worker].compute(
          prompt_of(id), route.fetch ? &ranks_[route.fetch->source.worker] : nullptr);
    }
  }

  void hand_over(RequestId id, std::size_t hit) {
    const Flight& flight = flights_.at(id);
    if (!flight.route().decode) return start_decoding(id, hit);
    const std::size_t moved =
        flight.turn().prompt_tokens - ranks_[flight.decode_rank()].hit(prompt_of(id));
    agenda_.after(noise_.apply(static_cast<double>(moved) * scenario_.transfer_seconds_per_token),
                  [this, id, hit] { start_decoding(id, hit); });
  }

  void start_decoding(RequestId id, std::size_t hit) {
    Flight& flight = flights_.at(id);
    flight.decision->prefill_booking.complete(agenda_.now(), hit);
    first_token_seconds_.push_back(to_seconds(agenda_.now() - flight.arrival));
    flight.first_token = last_first_token_ = agenda_.now();
    flight.hit = hit;
    members_.end_request(flight.route().prefill.worker, agenda_.now());
    cached_tokens_ += hit;
    ranks_[flight.decode_rank()].decode(prompt_of(id));
  }

  void finish(RequestId id) {
    Flight& flight = flights_.at(id);
    // Only their number matters, since every cache here is followed by its events.
    const std::vector<TokenId> output(flight.turn().output_tokens);
    flight.decision->decode_booking.report_reply(agenda_.now(), output);
    DecodeRoom& room = rooms_[flight.decode_rank()];
    room.held_tokens -= flight.decode_tokens();
    --room.running;
    members_.end_request(flight.decode_rank(), agenda_.now());
    end_flight(id);
    admit_waiting(room);
  }

  Served outcome_of(const Flight& flight) const {
    Served served{.arrival = flight.arrival,
                  .end = agenda_.now(),
                  .prompt = flight.prompt,
                  .failed = !flight.first_token};
    if (served.failed) return served;
    served.output_tokens = flight.turn().output_tokens;
    served.cached_tokens = flight.hit;
    served.first_token = to_seconds(*flight.first_token - flight.arrival);
    // A simulated reply takes one step for each of its tokens.
    if (served.output_tokens > 1)
      served.token_gap =
          to_seconds(served.end - *flight.first_token) / static_cast<double>(served.output_tokens);
    return served;
  }

  void end_flight(RequestId id) {
    const Flight& flight = flights_.at(id);
    const Served served = outcome_of(flight);
    within_targets_ += scenario_.targets().met_by(served) ? 1 : 0;
    if (hooks_.on_end) hooks_.on_end(&flight.conversation - trace_.conversations.data(), served);
    if (hooks_.scaler != nullptr) hooks_.scaler->note(served);
    schedule_turn(flight.conversation, flight.turn_number + 1);
    flights_.erase(id);
  }

  const Trace& trace_;
  const Scenario& scenario_;
  const Hooks& hooks_;
  Agenda agenda_;
  routing::Router router_;
  TimePoint timer_;
  Noise noise_;
  TokenGaps gaps_;
  std::deque<Rank> ranks_;
  std::deque<DecodeRoom> rooms_;  // by rank
  Members members_;
  routing::ByRole<std::vector<Rank*>> caching_ranks_;  // that are up
  std::vector<Scaling::Change> changes_;
  std::unordered_map<RequestId, Flight> flights_;

  std::size_t turns_ = 0;  // of the whole trace
  std::size_t requests_ = 0;
  std::size_t within_targets_ = 0;
  std::size_t held_tokens_ = 0;  // of the prompts that wait in the router
  std::size_t rejected_ = 0;
  std::size_t prompt_tokens_ = 0;
  std::size_t cached_tokens_ = 0;
  decltype(Report::ways) ways_{};
  std::vector<double> first_token_seconds_;
  TimePoint last_arrival_ = Agenda::kStart;
  TimePoint last_first_token_ = Agenda::kStart;
};

}  // namespace

Report simulate(const Trace& trace, const Scenario& scenario, const Hooks& hooks) {
  return Simulation(trace, scenario, hooks).run();
}

}  // namespace baton::replay
