// One fault at each step of the protocol in turn, with the pages used again as soon as they may be.

#include <algorithm>
#include <filesystem>
#include <latch>

#include <gtest/gtest.h>

#include "support/ends.h"
#include "support/standin.h"
#include "support/tap.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;

enum class Fault { cancel_sender, cancel_receiver, restart_sender, restart_receiver, cut, expiry };

constexpr std::array kFaultNames{
    "CancelSender", "CancelReceiver", "RestartSender", "RestartReceiver", "Cut", "Expiry"};
constexpr std::uint64_t kTokens = 100;
constexpr std::uint64_t kRoom = 1000;

// A sender waits a second for the reads of a receiver that stands still.
bool takes_real_time(const std::string& mode, Fault fault) {
  return fault == Fault::expiry || (fault == Fault::cancel_sender && mode.starts_with("fabric"));
}

// Two chunks from two pipeline stages, or from one if each step takes real time.
class Trial {
 public:
  Trial(const std::string& transport, Fault fault, int step)
      : fault_(fault),
        steps_left_(step),
        ends_(transport,
              {.timeout = fault == Fault::expiry ? 200ms : 30'000ms, .slot_bytes = 28 << 10}),
        prefill_({"deepseek-v3.2", 2, 1, takes_real_time(transport, fault) ? 1U : 2U, 16, 9},
                 ends_.prefill_place),
        decode_({"deepseek-v3.2", 2, 1, 1, 64, 3}, ends_.decode_place) {}

  // Returns false if the protocol has fewer steps.
  bool run() {
    prefill_.write(source_);
    {
      const Tap tap(ends_.address(), [this](const Message* message) { return step(message); });
      sent_ = prefill_.offer(*ends_.sender, kRoom, source_);
      for (Transfer& offer : sent_) offer.mark_ready(50);
      received_ = decode_.expect(*ends_.receiver, {tap.address()}, kRoom, target_);
      begun_.count_down();
      std::jthread beside([this] { reuse_source(); });
      reuse_target();
    }
    EXPECT_EQ(decode_.check_untouched(), kOk) << "it was written after its release";
    EXPECT_EQ(move_next(), kOk);
    return struck_;
  }

  const std::string& result() const { return decode_result_; }

 private:
  Tap::Fate step(const Message* message) {
    begun_.wait();
    if (steps_left_-- == 0) return strike();
    const bool is_data = message != nullptr && std::holds_alternative<Data>(*message);
    // Under TLS the messages cannot be seen.
    if ((is_data || ends_.options.tls) && ++chunks_ == sent_.size()) finish(sent_, kTokens);
    return Tap::Fate::pass;
  }

  // The link stands still meanwhile, so a release that needed the peer would hang.
  Tap::Fate strike() {
    struck_ = true;
    if (std::exchange(chunks_, sent_.size()) < sent_.size()) finish(sent_, kTokens);
    if (fault_ == Fault::cut) return Tap::Fate::cut;
    if (fault_ == Fault::expiry) return Tap::Fate::mute;
    if (fault_ == Fault::cancel_sender) {
      for (Transfer& offer : sent_) offer.cancel();
    }
    if (fault_ == Fault::cancel_receiver) received_[0].cancel();
    if (fault_ == Fault::restart_sender) {
      const Peer address = ends_.address();
      ends_.sender.emplace(address, ends_.options);
    }
    if (fault_ == Fault::restart_receiver) ends_.receiver.emplace(ends_.options);
    if (fault_ == Fault::cancel_sender || fault_ == Fault::restart_sender) {
      reuse_source();
    } else {
      reuse_target();
    }
    return Tap::Fate::pass;
  }

  void reuse_source() {
    std::call_once(source_reused_, [this] {
      EXPECT_NE(outcome(sent_), "it hangs");
      EXPECT_EQ(prefill_.take(source_), kOk);
    });
  }

  void reuse_target() {
    std::call_once(target_reused_, [this] {
      decode_result_ = outcome(received_);
      EXPECT_NE(decode_result_, "it hangs");
      EXPECT_EQ(decode_result_ == kOk ? decode_.take(target_) : decode_.wipe(target_), kOk);
      // A receiver that never got through cannot tell its sender, whose lease would do that.
      if (decode_result_ != kOk && sent_[0].phase() == Phase::waiting) {
        for (Transfer& offer : sent_) offer.cancel();
      }
    });
  }

  // A busy machine can itself be silent for as long as the expiry trials wait.
  std::string move_next() {
    std::string result = ends_.move(prefill_, decode_, kTokens);
    const auto ran_out = [&] {
      return result.contains("silent") || result.contains("lease") || result.contains("closed the");
    };
    for (int retry = 0; fault_ == Fault::expiry && ran_out() && retry < 5; ++retry) {
      result = ends_.move(prefill_, decode_, kTokens);
    }
    return result;
  }

  Fault fault_;
  int steps_left_;
  Ends ends_;
  Group prefill_;
  Group decode_;
  Prompt source_ = place(prefill_.shape(), kRoom, kTokens);
  Prompt target_ = place(decode_.shape(), kRoom, kTokens);
  Transfers sent_;
  Transfers received_;
  std::latch begun_{1};
  std::size_t chunks_ = 0;
  bool struck_ = false;
  std::once_flag source_reused_;
  std::once_flag target_reused_;
  std::string decode_result_;
};

std::int64_t live_gpu_objects() {
  const auto count = STANDIN(live_objects);
  return count != nullptr ? count() : 0;
}

// The library opens no pipes, but a sanitizer does when it starts its symbolizer.
std::ptrdiff_t open_files() {
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"),
                               [](const auto& file) { return !file.is_fifo(); });
}

class Faults : public testing::TestWithParam<std::tuple<std::string, Fault>> {};

TEST_P(Faults, AtEveryStep) {
  const auto& [transport, fault] = GetParam();
  Trial(transport, Fault::cut, -1).run();  // A library opens some files for good.
  const std::ptrdiff_t files = open_files();
  int steps = 0;
  int failures = 0;
  for (bool struck = true; struck && !HasFailure(); ++steps) {
    SCOPED_TRACE("step " + std::to_string(steps));
    Trial trial(transport, fault, steps);
    struck = trial.run();
    failures += trial.result() != kOk;
    if (!struck && fault != Fault::expiry) EXPECT_EQ(trial.result(), kOk);
  }
  EXPECT_GT(failures, steps / 2);
  EXPECT_EQ(open_files(), files);
  EXPECT_EQ(live_gpu_objects(), 0);
}

// With a GPU's memory a fabric's messages are the same, so two faults will do for its slots.
std::vector<std::tuple<std::string, Fault>> list_trials() {
  std::vector<std::tuple<std::string, Fault>> trials;
  for (const std::string& mode : modes()) {
    for (const Fault fault : {Fault::cancel_receiver, Fault::cut}) trials.emplace_back(mode, fault);
    if (mode == "fabric_pinned" || mode == "fabric_direct") continue;
    for (const Fault fault :
         {Fault::cancel_sender, Fault::restart_sender, Fault::restart_receiver, Fault::expiry}) {
      trials.emplace_back(mode, fault);
    }
  }
  return trials;
}

INSTANTIATE_TEST_SUITE_P(, Faults, testing::ValuesIn(list_trials()), [](const auto& info) {
  return std::get<0>(info.param) + kFaultNames[static_cast<int>(std::get<1>(info.param))];
});

}  // namespace
}  // namespace baton::kv::test
