// The kernels beside a contiguous copy and a copy for each page, on shuffled pages of random data.

#include <algorithm>
#include <cstdio>

#include "baton/transfer/presets.h"

#include "stages.h"

namespace baton::kv::test {
namespace {

struct Row {
  const char* title;
  Shape from;
  Shape to;
  double bar;
};

// Times work on a stream with the device's own clock.
class Timer {
 public:
  explicit Timer(const Stream& stream) : stream_(stream) {
    for (CUevent& event : events_) check(cuda().cuEventCreate(&event, 0), "make an event");
  }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() {
    for (CUevent event : events_) cuda().cuEventDestroy(event);
  }

  double seconds(const std::function<void()>& enqueue) const {
    check(cuda().cuEventRecord(events_[0], stream_.get()), "record an event");
    enqueue();
    check(cuda().cuEventRecord(events_[1], stream_.get()), "record an event");
    stream_.wait();
    float milliseconds = 0;
    check(more_.cuEventElapsedTime(&milliseconds, events_[0], events_[1]), "time its work");
    return milliseconds / 1e3;
  }

 private:
  const Stream& stream_;
  MoreCuda more_;
  std::array<CUevent, 2> events_{};
};

// One prompt's frames, each in a place of its own, so that none is read from the L2 cache.
class Frames {
 public:
  explicit Frames(std::vector<FrameMove> moves) : moves_(std::move(moves)) {}

  std::uint64_t bytes() const { return total_; }

  double gather() {
    return median([&](const FrameMove& move, std::uint64_t at) {
      copier_.start(device_.gather, move.gather, staged_.address() + at, {1, 1});
    });
  }

  double scatter() {
    return median([&](const FrameMove& move, std::uint64_t at) {
      copier_.start(device_.scatter, move.scatter, staged_.address() + at, {1, 1});
    });
  }

  double contiguous() {
    return median([&](const FrameMove& move, std::uint64_t at) {
      copy(spare_.address() + at, {staged_.address() + at, move.bytes});
    });
  }

  // One call for each page of each slice. Where a slice is not one run, a real copy needs more.
  double page_by_page() {
    return median([&](const FrameMove& move, std::uint64_t at) {
      for (const kernels::SliceJob& slice : move.gather.slices) {
        const std::uint64_t piece =
            std::uint64_t{slice.words} * slice.word_bytes / move.gather.pages.size();
        for (const PageId page : move.gather.pages) {
          copy(spare_.address() + at, {slice.address + page * slice.page_stride, piece});
          at += piece;
        }
      }
    });
  }

 private:
  static std::uint64_t aligned(std::uint64_t bytes) { return (bytes + 255) / 256 * 256; }

  std::uint64_t add_up() const {
    std::uint64_t sum = 0;
    for (const FrameMove& move : moves_) sum += aligned(move.bytes);
    return sum;
  }

  void copy(std::uint64_t to, Run from) const {
    check(more_.cuMemcpyDtoDAsync(to, from.address, from.bytes, copier_.stream().get()), "copy");
  }

  // Returns bytes a second.
  double median(const std::function<void(const FrameMove&, std::uint64_t)>& enqueue) const {
    std::array<double, 5> seconds{};
    for (double& sum : seconds) {
      std::uint64_t at = 0;
      for (const FrameMove& move : moves_) {
        sum += timer_.seconds([&] { enqueue(move, at); });
        at += aligned(move.bytes);
      }
    }
    std::ranges::sort(seconds);
    return static_cast<double>(total_) / seconds[seconds.size() / 2];
  }

  std::vector<FrameMove> moves_;
  std::uint64_t total_ = add_up();
  Device& device_ = Device::get(0);
  Device::Current current_{device_};
  MoreCuda more_;
  Copier copier_{device_};
  Timer timer_{copier_.stream()};
  DeviceBuffer staged_{device_, total_};
  DeviceBuffer spare_{device_, total_};
};

bool measure(const Row& row, Scale scale) {
  const std::uint64_t bytes = scale.small ? 1 << 20 : 1 << 30;
  const std::uint64_t token_bytes =
      make_layout({row.from.preset, row.from.layers, "", 1, 1}, {}).bytes_per_row();
  const std::uint64_t pages = bytes / token_bytes / row.from.page_tokens;
  const Case what = with_pools({row.from, row.to, pages * row.from.page_tokens});
  Group prefill(what.from, {.devices = {0}});
  Group decode(what.to, {.devices = {0}});
  const Prompt source = place(what.from, 1, what.tokens);
  const Prompt target = place(what.to, 1, what.tokens);
  prefill.write(source);

  // A slot of this size makes each link one launch with a full grid.
  Frames frames(plan_frames(prefill, source, decode, target, (1ULL << 31) - 1, 0));
  const double gather = frames.gather();
  const double scatter = frames.scatter();
  const double contiguous = frames.contiguous();
  const double paged = frames.page_by_page();
  require_ok(decode.take(target), row.title);

  std::printf("  %s, %lu MiB, in GB/s: gather %.1f, scatter %.1f, contiguous %.1f, by page %.1f\n",
              row.title, frames.bytes() >> 20, gather / 1e9, scatter / 1e9, contiguous / 1e9,
              paged / 1e9);
  bool met = report("gather / contiguous copy", gather / contiguous, row.bar, scale);
  met &= report("scatter / contiguous copy", scatter / contiguous, row.bar, scale);
  met &= report("the slower / a copy for each page", std::min(gather, scatter) / paged, 10, scale);
  return met;
}

}  // namespace

bool measure_kernels(Scale scale) {
  const std::uint64_t layers = scale.small ? 2 : 32;
  const std::array<Row, 5> rows{
      {{"MLA", {"mla", layers}, {"mla", layers}, 0.85},
       {"DeepSeek V3.2", {"deepseek-v3.2", layers}, {"deepseek-v3.2", layers}, 0.85},
       {"GQA NHD, TP 1 to 8", {"gqa-nhd", layers}, {"gqa-nhd", layers, 8}, 0.7},
       {"GQA NHD, TP 8 to 1", {"gqa-nhd", layers, 8}, {"gqa-nhd", layers}, 0.7},
       {"GQA, HND to NHD", {"gqa-hnd", layers}, {"gqa-nhd", layers}, 0.7}}};
  bool met = true;
  for (const Row& row : rows) met &= measure(row, scale);
  return met;
}

}  // namespace baton::kv::test
