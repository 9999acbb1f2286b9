// Layouts, plans and messages, with no link.

#include <algorithm>
#include <cstring>
#include <random>

#include <gtest/gtest.h>

#include "baton/transfer/presets.h"

#include "fuzz_target.h"
#include "plan.h"

namespace baton::kv::test {
namespace {

Layout layout_of(const char* preset, const Shard& shard = {}) {
  return make_layout({preset, std::nullopt, "model", 64, 4}, shard);
}

std::string error_of(const std::function<void()>& call) {
  try {
    call();
    return "none";
  } catch (const TransferError& error) {
    return error.what();
  }
}

TEST(Presets, HaveTheirModelsBytesPerToken) {
  EXPECT_EQ(layout_of("deepseek-v3.2").bytes_per_row(), 48'068);
  EXPECT_EQ(layout_of("deepseek-v3.2-bf16").bytes_per_row(), 78'324);
  EXPECT_EQ(layout_of("gqa-nhd").bytes_per_row(), 147'456);
}

TEST(Layouts, AWrongOneIsRefusedByName) {
  const auto with = [](const std::function<void(Layout&)>& change) {
    Layout layout = layout_of("gqa-nhd");
    change(layout);
    return error_of([&] { layout.check(); });
  };
  EXPECT_EQ(with([](Layout& layout) { layout.shard.tp_size = 3; }),
            "\"k\" of layer 0: 8 heads cannot be shared evenly by 3 tensor-parallel ranks");
  EXPECT_EQ(with([](Layout& layout) { layout.planes[0].head_stride = 255; }),
            "\"k\" of layer 0: its rows overlap: head_stride is 255, and must be at least 256");
  EXPECT_EQ(with([](Layout& layout) { layout.planes[1].name = "k"; }),
            "\"k\" of layer 0: it is listed twice");
  EXPECT_EQ(with([](Layout& layout) { layout.planes[0].page_stride = 1ULL << 63; }),
            "\"k\" of layer 0: it reaches past the end of the address space");
}

TEST(Plans, RanksThatHoldCopiesShareTheWork) {
  const Layout decode = layout_of("deepseek-v3.2");
  std::vector<Slice> all;
  for (std::uint64_t index = 0; index < 16; ++index) {
    const auto slices = plan_link(layout_of("deepseek-v3.2", {index % 8, 8, index / 8, 2}), decode);
    EXPECT_TRUE(slices.size() == 9 || slices.size() == 12) << "3 or 4 layers of 3 planes";
    all.insert(all.end(), slices.begin(), slices.end());
  }
  EXPECT_EQ(error_of([&] { check_coverage(decode, all); }), "none");
  all.push_back(all[0]);
  EXPECT_EQ(error_of([&] { check_coverage(decode, all); }),
            "two prefill ranks would send \"latent\" of layer 0");
}

TEST(Plans, PlanesAreMatchedByLayerAndADraftLayerMayBeOnOneSide) {
  const Layout plain = layout_of("mla");
  Layout drafting = plain;
  drafting.planes.insert(drafting.planes.begin(), plain.planes[0])->layer = 61;
  EXPECT_EQ(plan_link(drafting, plain).size(), 61);
  EXPECT_EQ(plan_link(drafting, plain)[0].sender_plane, 1);
  const auto to_drafting = [&] { check_coverage(drafting, plan_link(plain, drafting)); };
  EXPECT_EQ(error_of(to_drafting),
            "prefill has 0 of the 1 heads that decode needs of \"latent\" of layer 61");
  drafting.planes[0].optional = true;
  EXPECT_EQ(error_of(to_drafting), "none");
}

TEST(Plans, AnotherModelOrOpaquePageSizeIsRefusedByName) {
  Layout prefill = layout_of("mla");
  Layout decode = prefill;
  prefill.whole_pages = decode.whole_pages = true;
  decode.page_tokens = 16;
  EXPECT_EQ(error_of([&] { plan_link(prefill, decode); }),
            "the page size differs: prefill has 64, decode has 16");
  decode.model = "other";
  EXPECT_EQ(error_of([&] { plan_link(prefill, decode); }),
            "the model differs: prefill has model, decode has other");
}

TEST(Messages, EveryTruncationAndExtensionIsAnError) {
  for (const std::string& sample : sample_messages()) {
    EXPECT_TRUE(consume_message(sample));
    EXPECT_FALSE(consume_message(sample + '\0'));
    for (std::size_t size = 0; size < sample.size(); ++size) {
      EXPECT_FALSE(consume_message(sample.substr(0, size)));
    }
  }
}

// `./dev fuzz` runs the same target under libFuzzer.
TEST(Messages, ChangedNumbersAreRefusedOrHarmless) {
  std::mt19937_64 random(1);
  std::array<int, 2> verdicts{};
  for (const std::string& sample : sample_messages()) {
    for (std::size_t round = 0; round < sample.size() * 20; ++round) {
      std::string bytes = sample;
      const std::uint64_t number = (std::uint64_t{1} << random() % 64) - random() % 3;
      std::memcpy(&bytes[random() % (bytes.size() - 7)], &number, sizeof number);
      ++verdicts[consume_message(bytes)];
    }
  }
  EXPECT_GT(std::ranges::min(verdicts), 1000);
}

}  // namespace
}  // namespace baton::kv::test
