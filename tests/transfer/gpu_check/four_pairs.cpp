// Two prefill and two decode processes, each of which serves both of its peers at once.

#include <future>
#include <sstream>

#include "processes.h"

namespace baton::kv::test {
namespace {

constexpr std::uint64_t kRounds = 8;

// Fetches that room and those that follow it.
void fetch_rounds(Receiver& receiver, Target& target, Offered offered) {
  for (std::uint64_t round = 0; round < kRounds; ++round, ++offered.room) {
    require_ok(outcome(target.fetch(receiver, offered)), "decode");
    if (round == 0 || round + 1 == kRounds) require_ok(target.pools.take(target.prompt), "decode");
  }
}

int serve_decode(const Case& what, const std::string& host, const Channel& parent) {
  name_host(host);
  Receiver receiver(usual_options);
  std::array<Target, 2> targets{Target(what), Target(what)};
  parent.send("ready");
  std::istringstream offers(parent.receive());
  std::vector<std::future<void>> fetches;
  for (Target& target : targets) {
    Offered offered{{"127.0.0.1"}};
    offers >> offered.sender.port >> offered.room;
    fetches.push_back(std::async(std::launch::async, fetch_rounds, std::ref(receiver),
                                 std::ref(target), offered));
  }
  for (std::future<void>& fetch : fetches) fetch.get();
  parent.send(kOk);
  parent.receive();  // A pair's last frames may still need this half.
  return 0;
}

std::string offer_rounds(Prefill& prefill) {
  const Offered first = prefill.offer();
  for (std::uint64_t round = 1; round < kRounds; ++round) prefill.offer();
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
  const std::array offers{offer_rounds(left) + offer_rounds(right),
                          offer_rounds(right) + offer_rounds(left)};
  for (const Child& process : decodes) process.channel().receive();

  const Clock::time_point start = Clock::now();
  for (std::size_t index = 0; index < 2; ++index) decodes[index].channel().send(offers[index]);
  for (const Child& process : decodes) require_ok(process.channel().receive(), "decode");
  for (std::uint64_t offer = 0; offer < 2 * kRounds; ++offer) {
    require_ok(left.outcome(), "prefill");
    require_ok(right.outcome(), "prefill");
  }
  report.figure(std::to_string(4 * kRounds) + " requests", seconds_since(start), "s");
}

}  // namespace baton::kv::test
