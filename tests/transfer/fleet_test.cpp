// Many GPUs at once, on the stand-in.

#include <algorithm>
#include <atomic>
#include <deque>
#include <random>
#include <thread>

#include <gtest/gtest.h>

#include "support/ends.h"
#include "support/standin.h"
#include "support/tap.h"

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
    pool.write({static_cast<std::uint64_t>(device), kFleetTokens, 0, {0}});
    content = page(0);
  }

  std::vector<std::byte> page(PageId id) const {
    std::vector<std::byte> rows(pool.pools()[0].layout().bytes_per_row() * kFleetTokens);
    pool.pools()[0].read_tokens({&id, 1}, 0, kFleetTokens, rows);
    return rows;
  }

  Ends ends;
  Group pool;
  std::vector<std::byte> content;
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

    // A page gets another peer's prompt each time, so what was there before cannot pass for it.
    const auto page_for = [&](int from) { return 1 + (from + seed) % kGpusOfASide; };
    Transfers all;
    for (const auto [from, to] : pairs) {
      Ends& source = gpus[from].ends;
      const Prompt target{1, kFleetTokens, 0, {page_for(from)}};
      const std::uint64_t room = source.next_room();
      all.push_back(
          std::move(gpus[from].pool.offer_all(*source.sender, room, {1, kFleetTokens, 0, {0}})[0]));
      all.push_back(std::move(
          gpus[to].pool.expect(*gpus[to].ends.receiver, {source.address()}, room, target)[0]));
    }
    if (std::string result = outcome(all); result != kOk) return result;
    for (const auto [from, to] : pairs) {
      if (gpus[to].page(page_for(from)) != gpus[from].content) return "a page has the wrong bytes";
    }
    return kOk;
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

TEST_P(Fleet, MemoryThatIsMappedAnewIsNotMistakenForTheOld) {
  Ends ends(GetParam(), {.slot_bytes = 64 << 10});
  Group prefill(fleet_shape, {.devices = {0}, .allocate_on_device = allocate_driver_mapped});
  Group decode(fleet_shape, {.devices = {1}, .allocate_on_device = allocate_driver_mapped});
  ASSERT_EQ(ends.move(prefill, decode, 100), kOk);
  for (Group* group : {&prefill, &decode}) {
    replace_driver_mapped(group->pools()[0].memory());
    group->wipe({});
  }
  EXPECT_EQ(ends.move(prefill, decode, 100), kOk);
}

TEST_P(Fleet, APeerThatStandsStillLeavesSlotsForTheOthers) {
  Ends ends(GetParam(), {.slot_bytes = 1 << 20});
  // Rows of 256 bytes always go through slots, and these are more than a socket takes.
  const Case what = with_pools({{"gqa-nhd", 2, 1, 1, 16}, {"gqa-hnd", 2, 1, 1, 16}, 1600});
  Group prefill(what.from, ends.prefill_place);
  const Group frozen(what.to, ends.decode_place);
  Group healthy(what.to, ends.decode_place);
  const Prompt prompt = place(what.from, 1, what.tokens);
  Receiver other(ends.options);
  std::atomic<int> begun = 0;
  const Tap tap(ends.address(), [&](const Message* message) {
    if (message == nullptr || !std::holds_alternative<Data>(*message)) return Tap::Fate::pass;
    ++begun;
    return Tap::Fate::mute;
  });
  // NCCL's pair takes one request at a time.
  const int requests = ends.transport == "nccl" ? 1 : 13;
  std::vector<Transfers> stuck;
  for (int request = 0; request < requests; ++request) {
    stuck.push_back(prefill.offer_all(*ends.sender, ends.next_room(), prompt));
    stuck.push_back(frozen.expect(other, {tap.address()}, ends.rooms, prompt));
  }
  while (begun < requests) std::this_thread::sleep_for(10ms);
  std::this_thread::sleep_for(300ms);
  const Transfers sent = prefill.offer_all(*ends.sender, ends.next_room(), {1, 16, 0, {0}});
  const Transfers received =
      healthy.expect(*ends.receiver, {ends.address()}, ends.rooms, {1, 16, 0, {0}});
  EXPECT_TRUE(received[0].released(10s));
  EXPECT_EQ(stuck[0][0].phase(), Phase::matched);
  for (Transfers& transfers : stuck) transfers[0].cancel();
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
