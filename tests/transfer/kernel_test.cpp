// The kernels' own bodies, run on the CPU for every thread index. This program is always built with
// AddressSanitizer, and with UndefinedBehaviorSanitizer, which checks alignment.

#include <algorithm>
#include <fstream>
#include <numeric>
#include <random>
#include <sstream>

#include <gtest/gtest.h>

#include "copy_frame.h"
#include "support/cases.h"

namespace baton::kv::test {
namespace {

using namespace kernels;

struct CountingMemory {
  static inline std::map<std::size_t, std::uint64_t> stored_bytes;  // by the size of the access

  template <class T>
  static T load(std::uint64_t address) {
    return *reinterpret_cast<const T*>(to_pointer(address));
  }
  template <class T>
  static void store(std::uint64_t address, T value) {
    *reinterpret_cast<T*>(to_pointer(address)) = value;
    stored_bytes[sizeof value] += sizeof value;
  }
};

enum class Order { forward, reverse, shuffled };

using Kernel = void (*)(const FrameJob&, ThreadPlace);

// The tables are copied, so that the sanitizer knows their end. Returns the verdict.
bool run(Kernel kernel, const Launches& launches, std::size_t index, std::span<Word16> frame,
         Word16 stamp, Order order) {
  const std::vector<std::byte> tables(launches.tables().begin(), launches.tables().end());
  std::uint32_t verdict = 0;
  FrameJob job = launches.job(index, address_of(tables.data()));
  job.stamp = stamp;
  job.frame = address_of(frame.data());
  job.verdict = address_of(&verdict);

  const std::uint32_t blocks = launches.blocks(index);
  std::vector<std::uint32_t> threads(std::size_t{blocks} * kBlockThreads);
  std::iota(threads.begin(), threads.end(), 0);
  if (order == Order::reverse) std::ranges::reverse(threads);
  if (order == Order::shuffled) std::ranges::shuffle(threads, std::minstd_rand(1));
  for (const std::uint32_t thread : threads) {
    kernel(job, {thread % kBlockThreads, thread / kBlockThreads, blocks});
  }
  return verdict == 1;
}

// Checks the pools against the oracle. Returns the bytes that scatter stored, by their width.
std::map<std::size_t, std::uint64_t> check(const Case& what, Order order, std::uint64_t slot_bytes,
                                           std::uint64_t max_blocks, const Placement& where = {}) {
  SCOPED_TRACE(what.describe());
  Group prefill(what.from, where);
  Group decode(what.to, where);
  const Prompt source = place(what.from, 1, what.tokens);
  const Prompt target = place(what.to, 1, what.tokens, what.first_token);
  prefill.write(source);
  std::map<std::size_t, std::uint64_t> scattered;
  for (const BurstMove& move :
       plan_bursts(prefill, source, decode, target, slot_bytes, max_blocks)) {
    for (std::size_t index = 0; index < move.frames.size(); ++index) {
      EXPECT_LE(move.frames[index].bytes, slot_bytes);
      if (max_blocks > 0) EXPECT_LE(move.gather.blocks(index), max_blocks);
      std::vector<Word16> frame(move.frames[index].bytes / sizeof(Word16));
      run(gather<CountingMemory>, move.gather, index, frame, {1, 2}, order);
      CountingMemory::stored_bytes = scattered;
      EXPECT_TRUE(run(scatter<CountingMemory>, move.scatter, index, frame, {1, 2}, order));
      scattered = CountingMemory::stored_bytes;
      scattered[4] -= 4;  // the verdict
    }
  }
  EXPECT_EQ(prefill.take(source), kOk);
  EXPECT_EQ(decode.take(target), kOk);

  // Every planned byte is right and no other was touched, so with this each was written once.
  std::uint64_t planned = 0;
  for (const Pool& pool : decode.pools()) {
    planned += pool.layout().bytes_per_row() * (what.tokens - what.first_token);
  }
  EXPECT_EQ(scattered[1] + scattered[4] + scattered[16], planned);
  return scattered;
}

TEST(Kernels, MatchTheOracleInAnyOrderOfThreads) {
  for (const Case& what : sweep(30)) {
    check(what, Order::forward, 16 << 20, 0);
    check(what, Order::reverse, 20'000, 0);
    check(what, Order::shuffled, 100'000, 5);
    if (HasFailure()) return;
  }
}

void run_copy(const Launches& from, const Launches& to, std::size_t frame) {
  const std::vector<std::byte> source(from.tables().begin(), from.tables().end());
  const std::vector<std::byte> target(to.tables().begin(), to.tables().end());
  const CopyJob job{from.job(frame, address_of(source.data())),
                    to.job(frame, address_of(target.data()))};
  for (std::uint32_t left = to.blocks(frame) * kBlockThreads; left-- > 0;) {
    copy<CountingMemory>(job, {left % kBlockThreads, left / kBlockThreads, to.blocks(frame)});
  }
}

TEST(Kernels, CopyFromPoolToPoolAsTheOracleSays) {
  for (const Case& what : sweep(30)) {
    Group prefill(what.from);
    Group decode(what.to);
    const Prompt source = place(what.from, 1, what.tokens);
    const Prompt target = place(what.to, 1, what.tokens, what.first_token);
    prefill.write(source);
    for (const BurstMove& move :
         plan_bursts(prefill, source, decode, target, 100'000, what.tokens % 2 * 5)) {
      for (std::size_t frame = 0; frame < move.frames.size(); ++frame) {
        run_copy(move.from, move.to, frame);
      }
    }
    ASSERT_EQ(decode.take(target), kOk) << what.describe();
  }
}

TEST(Kernels, CopyInWordsThatBothPoolsAreAlignedTo) {
  std::array<Word16, 2> from{{{0x6162636465666768, 0x696a6b6c6d6e6f70}}};
  std::array<Word16, 2> to{};
  const auto strips = [](const void* start) {
    const Layout layout{.page_tokens = 1,
                        .planes = {{.row_bytes = 16, .offset = address_of(start)}}};
    return std::array{Strip(layout, 0, 0, {0, 1})};
  };
  const char* crooked = reinterpret_cast<char*>(to.data()) + 1;
  const auto source = strips(from.data());
  const auto target = strips(crooked);
  const std::array<PageId, 1> page{0};
  const std::vector<Frame> frames = cut_frames(source, {0, 1}, 1, 4096);
  run_copy({source, {page, 0, 1}, frames, 0, target}, {target, {page, 0, 1}, frames, 0, source}, 0);
  EXPECT_STREQ(crooked, "hgfedcbaponmlkji");
}

TEST(Kernels, MoveAllButTheIndexersScalesInSixteenByteWords) {
  for (const std::uint64_t tokens : {131'000, 131'072}) {
    const Shape shape{"deepseek-v3.2", 1, 1, 1, 64, 2048};
    auto bytes = check({shape, shape, tokens}, Order::forward, 16 << 20, 0);
    EXPECT_EQ(bytes[16], tokens * (656 + 128));
    EXPECT_EQ(bytes[4], tokens * 4);
  }
}

TEST(Kernels, ReachPastFourGiB) {
  const Shape shape{"deepseek-v3.2-bf16", 2, 1, 1, 64, 70'000};
  check({shape, shape, 1000}, Order::forward, 16 << 20, 0, {.sparse = true});
}

TEST(Kernels, MoveRowsOfAnyAlignment) {
  std::string from = "-abc-def-ghi";
  std::string to(13, '.');
  const auto launch = [](std::string& bytes, std::uint64_t stride, std::span<const PageId> pages) {
    const Layout layout{
        .page_tokens = 1,
        .planes = {{.row_bytes = 3, .offset = address_of(&bytes[1]), .page_stride = stride}}};
    const std::array strips{Strip(layout, 0, 0, {0, 1})};
    return Launches(strips, {pages, 0, 1}, cut_frames(strips, {0, 2}, 1, 4096), 0);
  };
  std::vector<Word16> frame(16);
  run(gather<CountingMemory>, launch(from, 4, std::array{2U, 0U}), 0, frame, {}, Order::forward);
  run(scatter<CountingMemory>, launch(to, 5, std::array{0U, 1U}), 0, frame, {}, Order::forward);
  EXPECT_EQ(to, ".ghi..abc....");
}

TEST(Kernels, AFrameWithAnotherStampIsNotScattered) {
  const Shape shape{"mla", 2, 1, 1, 16, 4};
  Group pool(shape);
  const Prompt prompt = place(shape, 1, 40);
  const BurstMove move = plan_bursts(pool, prompt, pool, prompt, 1 << 20, 0).at(0);
  std::vector<Word16> frame(move.frames[0].bytes / sizeof(Word16), {1, 2});
  EXPECT_FALSE(run(scatter<CountingMemory>, move.scatter, 0, frame, {1, 3}, Order::forward));
  EXPECT_FALSE(run(scatter<CountingMemory>, move.scatter, 0, frame, {2, 2}, Order::forward));
  EXPECT_EQ(pool.check_untouched(), kOk);
}

TEST(Kernels, DivideExactlyWithoutADivider) {
  std::mt19937 random(1);
  for (int round = 0; round < 200'000; ++round) {
    const std::uint32_t by = 1 + (random() >> (2 + random() % 30));
    const std::uint32_t any = random() >> 1;
    for (const std::uint32_t number : {any, any / by * by, 0x7fffffffU, by - 1}) {
      std::uint32_t rest = number;
      ASSERT_EQ(Divisor::of(by).divide(rest), number / by);
      ASSERT_EQ(rest, number % by);
    }
  }
}

// A spill fails the build itself.
TEST(Kernels, CompileToWideAccessesAndNoDivision) {
#ifdef BATON_KERNEL_PTX
  std::stringstream text;
  text << std::ifstream(BATON_KERNEL_PTX).rdbuf();
  const std::string ptx = text.str();
  for (const char* kernel : {kGatherName, kScatterName, kCopyName}) {
    const std::size_t start = ptx.find(std::string(".entry ") + kernel);
    ASSERT_NE(start, std::string::npos);
    const std::string body = ptx.substr(start, ptx.find(".entry ", start + 1) - start);
    for (const char* wanted : {"ld.global.nc.v4", "st.global.wb.v4"}) {
      EXPECT_TRUE(body.contains(wanted)) << kernel << " lacks " << wanted;
    }
    for (const char* unwanted : {"div.", "rem.", ".local", "call"}) {
      EXPECT_FALSE(body.contains(unwanted)) << kernel << " has " << unwanted;
    }
  }
#else
  GTEST_SKIP() << "this build found no nvcc";
#endif
}

}  // namespace
}  // namespace baton::kv::test
