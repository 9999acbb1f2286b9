#include "baton/replay/simulation.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "baton/routing/router.h"

#include "agenda.h"
#include "rank.h"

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

  const Turn& turn() const { return conversation.turns[turn_number]; }
  const routing::Route& route() const { return decision->route; }
  routing::WorkerId decode_rank() const { return route().decode.value_or(route().prefill).worker; }
  std::size_t decode_tokens() const { return turn().prompt_tokens + turn().output_tokens; }
};

// A decode rank's memory for running requests.
struct DecodeRoom {
  std::size_t held_tokens = 0;
  std::deque<RequestId> waiting;  // for room
};

// The router's workers are the prefill ranks, and then the decode ranks.
class Simulation {
 public:
  Simulation(const Trace& trace, const Scenario& scenario)
      : trace_(trace),
        scenario_(scenario),
        router_(scenario.routing, scenario.prefill_ranks + scenario.decode_ranks),
        noise_(scenario.noise, scenario.seed),
        rooms_(scenario.prefill_ranks + scenario.decode_ranks) {
    for (std::size_t rank = 0; rank < rooms_.size(); ++rank) add_rank(rank);
  }

  Report run() {
    std::mt19937_64 random(scenario_.seed);
    for (const Conversation& conversation : trace_.conversations) {
      const double start =
          conversation.has_start
              ? 0
              : kStartWindowSeconds * static_cast<double>(random() >> 11) * 0x1p-53;
      schedule_turn(conversation, 0, start);
    }
    while (agenda_.run_next()) advance_router();

    Report report{.requests = requests_,
                  .rejected = rejected_,
                  .ttft = summarize(std::move(first_token_seconds_)),
                  .token_gap = gaps_.summarize(),
                  .ways = ways_};
    const auto share = [](double part, double whole) { return whole > 0 ? part / whole : 0; };
    double busy_seconds = 0;
    for (std::size_t rank = 0; rank < scenario_.prefill_ranks; ++rank)
      busy_seconds += ranks_[rank].busy_seconds();
    report.hit_rate =
        share(static_cast<double>(cached_tokens_), static_cast<double>(prompt_tokens_));
    report.prefill_utilization =
        share(busy_seconds, to_seconds(last_first_token_ - Agenda::kStart) *
                                static_cast<double>(scenario_.prefill_ranks));
    report.requests_per_second =
        share(static_cast<double>(requests_), to_seconds(last_arrival_ - Agenda::kStart));
    return report;
  }

 private:
  routing::WorkerSpec spec_of(std::size_t rank) const {
    routing::WorkerSpec spec{.role = Role::prefill,
                             .block_size = trace_.block_size,
                             .max_prompt_tokens = INT32_MAX,
                             .context_tokens = INT32_MAX,
                             .capacity_tokens = scenario_.cache_tokens,
                             .computes_prompts = scenario_.prefill_on_decode,
                             .shares_prefixes = scenario_.fetch_seconds_per_token.has_value()};
    if (rank < scenario_.prefill_ranks) return spec;
    spec.role = Role::decode;
    spec.context_tokens = scenario_.decode_tokens.value_or(INT32_MAX);
    spec.max_prompt_tokens = spec.context_tokens - 1;
    spec.max_running = INT32_MAX;
    if (!spec.computes_prompts && !spec.shares_prefixes) spec.block_size.reset();
    if (!spec.block_size || scenario_.decode_tokens) spec.capacity_tokens = spec.context_tokens;
    return spec;
  }

  void add_rank(std::size_t rank) {
    const routing::WorkerSpec spec = spec_of(rank);
    router_.set_up(rank, spec);
    const Rank::Options options{
        .block_size = trace_.block_size,
        .cache_tokens = spec.block_size ? *spec.capacity_tokens : 0,
        .slowdown = rank < scenario_.slow_ranks ? scenario_.slowdown : 1,
        .publish = [this, rank](auto events) { router_.apply(rank, 0, events); },
        .finish_prompt = [this](RequestId id, std::size_t hit) { hand_over(id, hit); },
        .finish_reply = [this](RequestId id) { finish(id); }};
    ranks_.emplace_back(scenario_, agenda_, noise_, gaps_, options);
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
    router_.submit(
        id, {.prompt = prompt, .output_tokens = std::max<std::size_t>(turn.output_tokens, 1)},
        agenda_.now());
  }

  void advance_router() {
    for (routing::Outcome& outcome : router_.advance(agenda_.now())) {
      if (!outcome.decision) {
        ++rejected_;
        end_flight(outcome.request);
        continue;
      }
      Flight& flight = flights_.at(outcome.request);
      flight.decision.emplace(std::move(*outcome.decision));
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
      if (room.held_tokens + flight.decode_tokens() > scenario_.decode_tokens.value_or(SIZE_MAX))
        return;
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
    last_first_token_ = agenda_.now();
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
    end_flight(id);
    admit_waiting(room);
  }

  void end_flight(RequestId id) {
    const Flight& flight = flights_.at(id);
    schedule_turn(flight.conversation, flight.turn_number + 1);
    flights_.erase(id);
  }

  const Trace& trace_;
  const Scenario& scenario_;
  Agenda agenda_;
  routing::Router router_;
  TimePoint timer_;
  Noise noise_;
  TokenGaps gaps_;
  std::deque<Rank> ranks_;
  std::vector<DecodeRoom> rooms_;  // by rank
  std::unordered_map<RequestId, Flight> flights_;

  std::size_t requests_ = 0;
  std::size_t rejected_ = 0;
  std::size_t prompt_tokens_ = 0;
  std::size_t cached_tokens_ = 0;
  decltype(Report::ways) ways_{};
  std::vector<double> first_token_seconds_;
  TimePoint last_arrival_ = Agenda::kStart;
  TimePoint last_first_token_ = Agenda::kStart;
};

}  // namespace

Report simulate(const Trace& trace, const Scenario& scenario) {
  return Simulation(trace, scenario).run();
}

}  // namespace baton::replay
