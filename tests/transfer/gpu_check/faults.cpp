// Requests and peers that fail, and the requests beside and after them.

#include <latch>
#include <thread>

#include "processes.h"
#include "support/tap.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;

// The link or NCCL may be the first to notice.
void require_death(const Report& report, const std::string& what, const std::string& result) {
  require_failure(report, what, result, result.starts_with("NCCL") ? "move a frame" : "the peer");
}

// A transfer whose first credit is lost, so that NCCL's kernel waits on our GPU for a frame that
// never comes.
class Stuck {
 public:
  Stuck(const Case& what, Receiver& receiver, Prefill& prefill)
      : target_(what), receiver_(receiver), offered_(prefill.offer()) {}

  void begin() {
    received_ = target_.fetch(receiver_, {tap_->address(), offered_.room});
    lost_.wait();
    std::this_thread::sleep_for(50ms);  // for the launch, which follows the credit
  }

  bool is_waiting() const { return received_[0].phase() == Phase::matched; }
  std::string cut() {
    tap_.reset();
    return outcome(received_);
  }

 private:
  Tap::Fate lose_credit(const Message* message) {
    if (!std::holds_alternative<Go>(*message)) return Tap::Fate::pass;
    lost_.count_down();
    return Tap::Fate::mute;
  }

  Target target_;
  Receiver& receiver_;
  Offered offered_;
  std::latch lost_{1};
  std::unique_ptr<Tap> tap_ = std::make_unique<Tap>(
      offered_.sender, [this](const Message* message) { return lose_credit(message); });
  Transfers received_;
};

}  // namespace

void check_faults(Report& report) {
  const Case what = report.is_small() ? reported_crash(2, 3000) : reported_crash(4);
  Prefill first(what, "prefill");
  Prefill successor(what, "prefill");
  name_host("decode");
  Receiver receiver(usual_options);
  Target target(what);
  report.text("the prompt", what.describe());

  const Group too_small(with_pools({what.from, what.to, 500}).to, on_first_gpu);
  const std::string both_numbers = std::to_string(what.tokens) + " tokens do not fit a pool of 640";
  const Offered refused = first.offer();
  require_failure(
      report, "a pool that is too small",
      outcome(too_small.expect(receiver, {refused.sender}, refused.room, target.prompt)),
      both_numbers);
  require_failure(report, "the same on prefill", first.outcome(), both_numbers);
  report.figure("the next request", target.check_whole(receiver, first, "after a refusal"), "s");

  // Frames are in flight then, unless this machine is very fast.
  const auto strike_early = [&](const std::function<void(Transfer&)>& strike) {
    Transfers received = target.fetch(receiver, first.offer_unsealed());
    await_match(received);
    std::this_thread::sleep_for(5ms);
    strike(received[0]);
    const std::string result = outcome(received);
    require_ok(target.pools.wipe(target.prompt), "after a fault");
    return result;
  };
  require_failure(report, "a cancel", strike_early([](Transfer& received) { received.cancel(); }),
                  "cancelled");
  require_failure(report, "the same on prefill", first.outcome(), "cancelled");
  require_ok(target.pools.check_untouched(), "after the cancel");
  report.figure("the next request", target.check_whole(receiver, first, "after a cancel"), "s");

  require_death(report, "prefill is killed", strike_early([&](Transfer&) { first.kill(); }));
  require_ok(target.pools.check_untouched(), "after the kill");
  report.figure("its successor", target.check_whole(receiver, successor, "the successor"), "s");
}

void check_dead_peer(Report& report) {
  const Case what = one_to_one(2, report.is_small() ? 640 : 40'000);
  Prefill live(what, "live");
  Prefill late(what, "late");
  Prefill silent(what, "silent");
  Prefill dying(what, "dying");
  name_host("decode");
  Receiver receiver(usual_options);
  Target target(what);
  Stuck on_silent(what, receiver, silent);
  Stuck on_dying(what, receiver, dying);
  const auto check_peer = [&](Prefill& prefill, const std::string& when) {
    report.figure(when, target.check_whole(receiver, prefill, when) * 1e3, "ms");
  };

  check_peer(live, "the first request");
  check_peer(live, "the second request");
  on_silent.begin();
  check_peer(live, "a request beside a silent peer");
  on_dying.begin();
  dying.kill();
  const Clock::time_point killed = Clock::now();
  require_death(report, "another peer is killed", on_dying.cut());
  report.figure("until its pages are released", seconds_since(killed) * 1e3, "ms");
  std::this_thread::sleep_for(600ms);  // Its pair is being freed by then.
  check_peer(live, "a request beside both");
  check_peer(late, "a new peer's first request beside both");
  if (!on_silent.is_waiting()) throw TransferError("the others had to wait for the silent peer");
  require_death(report, "the silent peer's link is cut", on_silent.cut());
  check_peer(live, "the next request");
}

}  // namespace baton::kv::test
