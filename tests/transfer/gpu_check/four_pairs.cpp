// Two prefill and two decode processes, each of which serves both of its peers at once.

#include <array>
#include <future>
#include <sstream>
#include <thread>

#include "processes.h"
#include "support/tap.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kRounds = 8;

// Fetches that room and those that follow it.
void fetch_rounds(Receiver& receiver, Target& target, Offered offered) {
  for (std::uint64_t round = 0; round < kRounds; ++round, ++offered.room) {
    require_ok(outcome(target.fetch(receiver, offered)), "decode");
    require_ok(target.pools.take(target.prompt), "decode");
  }
}

// The first sender's credit is late, so our GPU waits for it before the second. The other decode
// process does the same the other way round.
void fetch_crosswise(Receiver& receiver, std::array<Target, 2>& targets,
                     const std::array<Offered, 2>& offers) {
  bool delayed = false;
  const Tap tap(offers[0].sender, [&](const Message* message) {
    if (std::holds_alternative<Go>(*message) && !std::exchange(delayed, true)) {
      std::this_thread::sleep_for(400ms);
    }
    return Tap::Fate::pass;
  });
  const Transfers first = targets[0].fetch(receiver, {tap.address(), offers[0].room});
  std::this_thread::sleep_for(200ms);
  require_ok(outcome(targets[1].fetch(receiver, offers[1])), "crosswise");
  require_ok(outcome(first), "crosswise");
  for (Target& target : targets) require_ok(target.pools.take(target.prompt), "crosswise");
}

// Reports that all is well so far, and is told what to fetch next.
std::array<Offered, 2> next_offers(const Channel& parent) {
  parent.send(kOk);
  std::istringstream text(parent.receive());
  std::array<Offered, 2> offers{{{{"127.0.0.1"}}, {{"127.0.0.1"}}}};
  for (Offered& offered : offers) text >> offered.sender.port >> offered.room;
  return offers;
}

int serve_decode(const Case& what, const std::string& host, const Channel& parent) {
  name_host(host);
  Receiver receiver(usual_options);
  std::array<Target, 2> targets{Target(what), Target(what)};
  const std::array<Offered, 2> offers = next_offers(parent);
  std::future<void> beside =
      std::async(std::launch::async, [&] { fetch_rounds(receiver, targets[0], offers[0]); });
  fetch_rounds(receiver, targets[1], offers[1]);
  beside.get();
  fetch_crosswise(receiver, targets, next_offers(parent));
  next_offers(parent);  // It stays until the stage ends.
  return 0;
}

std::string offer_rounds(Prefill& prefill, std::uint64_t rounds) {
  const Offered first = prefill.offer();
  while (--rounds > 0) prefill.offer();
  return std::to_string(first.sender.port) + " " + std::to_string(first.room) + " ";
}

}  // namespace

void check_four_pairs(Report& report) {
  // With one hardware queue for all streams, a kernel that waits holds up every other pair's.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 0);
  const Case what = one_to_one(2, report.is_small() ? 640 : 64'000);
  Prefill left(what, "left prefill");
  Prefill right(what, "right prefill");
  const auto decode = [&](const char* host) {
    return Child([&](const Channel& parent) { return serve_decode(what, host, parent); });
  };
  const std::array<Child, 2> decodes{decode("left decode"), decode("right decode")};
  const auto await_decodes = [&] {
    for (const Child& process : decodes) require_ok(process.channel().receive(), "decode");
  };
  const auto run = [&](const std::string& title, std::uint64_t rounds) {
    const std::array offers{offer_rounds(left, rounds) + offer_rounds(right, rounds),
                            offer_rounds(right, rounds) + offer_rounds(left, rounds)};
    const Clock::time_point start = Clock::now();
    for (std::size_t index = 0; index < 2; ++index) decodes[index].channel().send(offers[index]);
    await_decodes();
    for (std::uint64_t offer = 0; offer < 2 * rounds; ++offer) {
      require_ok(left.outcome(), "prefill");
      require_ok(right.outcome(), "prefill");
    }
    report.figure(title, seconds_since(start), "s");
  };
  await_decodes();
  run(std::to_string(4 * kRounds) + " requests", kRounds);
  run("4 requests whose credits arrive crosswise", 1);
}

}  // namespace baton::kv::test
