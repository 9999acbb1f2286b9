// One fault at each step of the protocol in turn, with the pages used again as soon as they may be.

#include <atomic>
#include <filesystem>
#include <latch>

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "support/ends.h"
#include "support/tap.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;

enum class Fault { cancel_sender, cancel_receiver, restart_sender, restart_receiver, cut, expiry };

constexpr std::array kFaultNames{
    "CancelSender", "CancelReceiver", "RestartSender", "RestartReceiver", "Cut", "Expiry"};
constexpr std::uint64_t kTokens = 100;
constexpr std::uint64_t kRoom = 1000;

// Two chunks from two pipeline stages. Expiry takes real time, so it makes do with one stage.
class Trial {
 public:
  Trial(const std::string& transport, Fault fault, int step)
      : fault_(fault),
        steps_left_(step),
        ends_(transport,
              {.timeout = fault == Fault::expiry ? 200ms : 30'000ms, .slot_bytes = 12 << 10}),
        prefill_({"deepseek-v3.2", 2, 1, fault == Fault::expiry ? 1U : 2U, 16, 9},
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
    if (is_data && ++chunks_ == sent_.size()) finish(sent_, kTokens);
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

// Null in a build without it.
template <class Function>
Function* standin_function(const char* name) {
  const char* path = std::getenv("BATON_CUDA_LIBRARY");
  void* standin = path != nullptr ? dlopen(path, RTLD_NOW | RTLD_NOLOAD) : nullptr;
  return standin != nullptr ? reinterpret_cast<Function*>(dlsym(standin, name)) : nullptr;
}

std::int64_t live_gpu_objects() {
  const auto count = standin_function<std::int64_t()>("standin_live_objects");
  return count != nullptr ? count() : 0;
}

std::ptrdiff_t open_files() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
}

class Faults : public testing::TestWithParam<std::tuple<std::string, Fault>> {};

TEST_P(Faults, AtEveryStep) {
  const auto& [transport, fault] = GetParam();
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

// One prompt of several frames at a time, through a tap.
class GpuPairs : public testing::Test {
 protected:
  void SetUp() override {
    if (transports().back() != "nccl") GTEST_SKIP() << "this build found no nvcc or no nccl.h";
  }

  struct Flight {
    Flight(GpuPairs& test, Ends& from, Tap::Hook hook)
        : tap(from.address(), std::move(hook)),
          sent(test.prefill.offer_all(*from.sender, from.next_room(), test.prompt)),
          received(
              test.decode.expect(*test.ends.receiver, {tap.address()}, from.rooms, test.prompt)) {}

    Tap tap;
    Transfers sent;
    Transfers received;
  };

  const Shape shape{"mla", 2, 1, 1, 16, 8};
  const Prompt prompt = place(shape, 1, kTokens);
  const Options options{.timeout = 60s, .slot_bytes = 12 << 10};
  Ends ends{"nccl", options};
  Group prefill{shape, {.devices = {0}}};
  Group decode{shape, {.devices = {2}}};
};

TEST_F(GpuPairs, ACancelInTheMiddleOfABurstKeepsTheCommunicator) {
  std::atomic<int> made = 0;
  std::atomic<int> credits = 0;
  std::latch paused(1);
  std::latch cancelled(1);
  const auto hook = [&](const Message* message) {
    if (const auto* join = std::get_if<Join>(message)) made += !join->nccl_id.empty();
    if (std::holds_alternative<Go>(*message) && ++credits == 2) {
      paused.count_down();
      cancelled.wait();
    }
    return Tap::Fate::pass;
  };
  Flight first(*this, ends, hook);
  paused.wait();
  first.received[0].cancel();
  cancelled.count_down();
  EXPECT_EQ(outcome(first.sent), "the peer gave up: the request was cancelled");
  EXPECT_EQ(outcome(Flight(*this, ends, hook).received), kOk);
  EXPECT_EQ(made, 1);
}

TEST_F(GpuPairs, ASilentPeerDoesNotHoldUpTheFailureOfAnother) {
  std::latch silent(1);
  const Flight stuck(*this, ends, [&](const Message* message) {
    if (!std::holds_alternative<Go>(*message)) return Tap::Fate::pass;
    silent.count_down();
    return Tap::Fate::mute;
  });
  silent.wait();
  Ends other("nccl", options);
  const Flight dying(*this, other, [](const Message* message) {
    return std::holds_alternative<Go>(*message) ? Tap::Fate::cut : Tap::Fate::pass;
  });
  EXPECT_TRUE(dying.received[0].released(20s));
  EXPECT_EQ(stuck.received[0].phase(), Phase::matched);
}

// Each receiver waits first for the sender whose credit is late, and which has another to serve.
TEST_F(GpuPairs, FourThatShareHardwareQueuesDoNotWaitForEachOther) {
  Ends four("nccl", {.timeout = 10s, .slot_bytes = 12 << 10});
  const std::array from{Group(shape, {.devices = {0}}), Group(shape, {.devices = {1}})};
  const std::array to{Group(shape, {.devices = {2}}), Group(shape, {.devices = {3}})};
  const Prompt second{1, 16, 0, {7}};
  const Prompt first{1, 16, 0, {0}};
  Transfers all;
  const auto start = [&](int sender, int receiver, const Peer& address) {
    const Prompt& pages = sender == receiver ? second : first;
    all.push_back(std::move(from[sender].offer_all(*four.sender, four.next_room(), pages)[0]));
    all.push_back(std::move(to[receiver].expect(*four.receiver, {address}, four.rooms, pages)[0]));
  };
  for (int pair = 0; pair < 4; ++pair) start(pair / 2, pair % 2, four.address());
  ASSERT_EQ(outcome(all), kOk);

  const auto use_one_queue = standin_function<void(bool)>("standin_use_one_queue");
  use_one_queue(true);
  const Tap::Hook delay = [](const Message* message) {
    if (std::holds_alternative<Go>(*message)) std::this_thread::sleep_for(400ms);
    return Tap::Fate::pass;
  };
  const std::array<Tap, 2> late{Tap(four.address(), delay), Tap(four.address(), delay)};
  for (const int sender : {0, 1}) start(sender, 1 - sender, late[sender].address());
  std::this_thread::sleep_for(200ms);
  for (const int sender : {0, 1}) start(sender, sender, four.address());
  EXPECT_EQ(outcome(all), kOk);
  use_one_queue(false);
}

TEST_F(GpuPairs, ASilentReceiverDoesNotStopTheSendersOthers) {
  std::latch silent(1);
  const Flight stuck(*this, ends, [&](const Message* message) {
    if (!std::holds_alternative<Ready>(*message)) return Tap::Fate::pass;
    silent.count_down();
    return Tap::Fate::mute;
  });
  silent.wait();
  Group other{shape, {.devices = {3}}};
  EXPECT_EQ(ends.move(prefill, other, kTokens), kOk);
  EXPECT_EQ(stuck.received[0].phase(), Phase::matched);
}

TEST_F(GpuPairs, EndsWithUnequalMaxBlocksAgreeOnTheSmaller) {
  Options limited = ends.options;
  limited.max_blocks = 2;
  ends.receiver.emplace(limited);
  EXPECT_EQ(ends.move(prefill, decode, kTokens), kOk);
  limited.max_blocks = 1;
  ends.sender.emplace(Peer{"127.0.0.1", 0}, limited);
  EXPECT_EQ(ends.move(prefill, decode, kTokens), kOk);
}

TEST_F(GpuPairs, AVariableThatOverridesOurUseOfNcclIsRefusedWithThePool) {
  for (const char* variable : {"NCCL_COMM_ID", "NCCL_COMM_BLOCKING"}) {
    setenv(variable, "1", 1);
    EXPECT_THROW(Memory::borrow_on_device(0), TransferError) << variable;
    unsetenv(variable);
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Faults,
    testing::Combine(testing::ValuesIn(transports()),
                     testing::Values(Fault::cancel_sender, Fault::cancel_receiver,
                                     Fault::restart_sender, Fault::restart_receiver, Fault::cut,
                                     Fault::expiry)),
    [](const auto& info) {
      return std::get<0>(info.param) + kFaultNames[static_cast<int>(std::get<1>(info.param))];
    });

}  // namespace
}  // namespace baton::kv::test
