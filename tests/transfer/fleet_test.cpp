// Many GPUs at once, on the stand-in.

#include <algorithm>
#include <deque>
#include <random>
#include <thread>

#include <gtest/gtest.h>

#include "support/ends.h"
#include "support/standin.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;

constexpr int kGpusOfASide = 4;
constexpr std::uint64_t kFleetTokens = 16;
const Shape fleet_shape{"mla-fp8", 1, 1, 1, 16, 8};

// One process's worth of a fleet. Its first page holds its prompt, and each peer's goes elsewhere.
struct Gpu {
  Gpu(const std::string& mode, int device)
      : ends(mode, {.timeout = 15s, .slot_bytes = 4096}),
        pool(fleet_shape,
             {.devices = {device}, .allocate_on_device = ends.prefill_place.allocate_on_device}) {
    pool.write({1, kFleetTokens, 0, {0}});
  }

  Ends ends;
  Group pool;
};

class Fleet : public testing::TestWithParam<std::string> {
 protected:
  void TearDown() override { STANDIN(share_queues)(0); }

  // In every other schedule decode sends to prefill too, as it does when prefixes are fetched.
  std::string run_schedule(std::uint32_t seed) {
    std::mt19937 random(seed);
    STANDIN(seed)(seed);
    STANDIN(share_queues)(1 + seed / 2 % 3);
    std::vector<std::pair<int, int>> pairs;
    for (int prefill = 0; prefill < kGpusOfASide; ++prefill) {
      for (int decode = kGpusOfASide; decode < 2 * kGpusOfASide; ++decode) {
        pairs.emplace_back(prefill, decode);
        if (seed % 2 == 1 && random() % 2 == 0) pairs.emplace_back(decode, prefill);
      }
    }
    std::ranges::shuffle(pairs, random);

    Transfers all;
    for (const auto [from, to] : pairs) {
      Ends& source = gpus[from].ends;
      const Prompt target{1, kFleetTokens, 0, {static_cast<PageId>(1 + from % kGpusOfASide)}};
      const std::uint64_t room = source.next_room();
      all.push_back(
          std::move(gpus[from].pool.offer_all(*source.sender, room, {1, kFleetTokens, 0, {0}})[0]));
      all.push_back(std::move(
          gpus[to].pool.expect(*gpus[to].ends.receiver, {source.address()}, room, target)[0]));
    }
    return outcome(all);
  }

  std::deque<Gpu> gpus;
};

// BATON_TEST_SCHEDULES sets their number. The seed fixes the devices' choices and the order of the
// requests, but not how the threads interleave.
TEST_P(Fleet, FourPrefillAndFourDecodeGpusBesideAModelNeverDeadlock) {
  for (int device = 0; device < 2 * kGpusOfASide; ++device) gpus.emplace_back(GetParam(), device);
  // Nothing keeps NCCL's kernels and a model's collectives from waiting in a circle.
  const bool with_collectives = GetParam() != "nccl";
  const auto run_model = [&](const std::stop_token& stop, int first) {
    while (!stop.stop_requested()) STANDIN(run_model_step)(first, kGpusOfASide, with_collectives);
  };
  const std::jthread prefill_model(run_model, 0);
  const std::jthread decode_model(run_model, kGpusOfASide);
  const char* wanted = std::getenv("BATON_TEST_SCHEDULES");
  for (std::uint32_t seed = 0; seed < (wanted != nullptr ? std::stoul(wanted) : 18); ++seed) {
    ASSERT_EQ(run_schedule(seed), kOk) << "seed " << seed;
  }
}

TEST_P(Fleet, AGpusMemoryDoesNotGrowWithItsPeers) {
  Ends hub(GetParam(), {.slot_bytes = 4096, .max_pairs = 2});
  hub.options.transports += ",tcp";
  hub.receiver.emplace(hub.options);
  Group decode(fleet_shape, {.devices = {7}});
  const std::int64_t idle = STANDIN(device_bytes)(7);
  std::deque<Sender> peers;
  std::vector<std::int64_t> taken;
  Group prefill(fleet_shape, hub.prefill_place);
  const Prompt prompt{1, kFleetTokens, 0, {0}};
  for (int peer = 0; peer < 12; ++peer) {
    Sender& sender = peers.emplace_back(Peer{"127.0.0.1", 0}, hub.options);
    const Transfers sent = prefill.offer_all(sender, 1, prompt);
    const Transfers received =
        decode.expect(*hub.receiver, {{"127.0.0.1", sender.port()}}, 1, prompt);
    ASSERT_EQ(outcome(received), kOk);
    const bool is_beyond_the_pairs = hub.transport == "nccl" && peer >= 2;
    EXPECT_EQ(received[0].transport(), is_beyond_the_pairs ? "tcp" : hub.transport);
    EXPECT_EQ(received[0].passed_over().contains("which is max_pairs"), is_beyond_the_pairs);
    taken.push_back(STANDIN(device_bytes)(7) - idle);
  }
  EXPECT_EQ(taken.back(), taken[hub.transport == "nccl" ? 1 : 0]);
  EXPECT_LE(taken.back(), device_bytes(hub.options));
}

std::vector<std::string> gpu_modes() {
  std::vector<std::string> names{"nccl", "ipc", "tcp_pinned", "fabric_pinned", "fabric_direct"};
  std::erase_if(names, std::not_fn(has_mode));
  return names;
}

INSTANTIATE_TEST_SUITE_P(, Fleet, testing::ValuesIn(gpu_modes()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace baton::kv::test
