// The kernels beside the driver's own copies, on shuffled pages of random data, in frames of the
// size that transfers use.

#include <map>

#include "baton/transfer/presets.h"

#include "timer.h"

namespace baton::kv::test {
namespace {

struct Row {
  const char* title;
  Shape from;
  Shape to;
};

// Copies, in the form that the driver takes a batch in.
struct Copies {
  std::vector<CUdeviceptr> to;
  std::vector<CUdeviceptr> from;
  std::vector<std::size_t> bytes;
};

// One prompt's frames, each in a place of its own, so that none is read from the L2 cache. The
// methods return bytes a second.
class Frames {
 public:
  explicit Frames(std::vector<BurstMove> bursts) : bursts_(std::move(bursts)) {}

  double mebibytes_each() const { return static_cast<double>(total_) / count() / (1 << 20); }

  double gather() { return launch(device_.gather, &BurstMove::gather); }
  double scatter() { return launch(device_.scatter, &BurstMove::scatter); }

  double pool_to_pool() {
    return speed([&](const BurstMove& burst, std::size_t frame, std::uint64_t) {
      if (frame == 0) copier_.load(burst.from, burst.to);
      copier_.start_copy(burst.from, burst.to, frame);
    });
  }

  double contiguous() const {
    return speed([&](const BurstMove& burst, std::size_t frame, std::uint64_t at) {
      copy(spare_.address() + at, staged_.address() + at, burst.frames[frame].bytes);
    });
  }

  double page_by_page() {
    return speed([&](const BurstMove& burst, std::size_t frame, std::uint64_t at) {
      const Copies& pages = pages_of(burst, frame, at);
      for (std::size_t i = 0; i < pages.to.size(); ++i) {
        copy(pages.to[i], pages.from[i], pages.bytes[i]);
      }
    });
  }

  double batched() {
    CUmemcpyAttributes attributes{.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    std::size_t from_first = 0;
    return speed([&](const BurstMove& burst, std::size_t frame, std::uint64_t at) {
      Copies& pages = pages_of(burst, frame, at);
      check(more_.cuMemcpyBatchAsync(pages.to.data(), pages.from.data(), pages.bytes.data(),
                                     pages.to.size(), &attributes, &from_first, 1,
                                     copier_.stream().get()),
            "copy a batch");
    });
  }

 private:
  using Enqueue = std::function<void(const BurstMove&, std::size_t frame, std::uint64_t at)>;

  double count() const {
    std::size_t frames = 0;
    for (const BurstMove& burst : bursts_) frames += burst.frames.size();
    return static_cast<double>(frames);
  }

  std::uint64_t add_up() const {
    std::uint64_t sum = 0;
    for (const BurstMove& burst : bursts_) {
      for (const Frame& frame : burst.frames) sum += room_for(frame);
    }
    return sum;
  }

  static std::uint64_t room_for(const Frame& frame) { return (frame.bytes + 255) / 256 * 256; }

  void copy(std::uint64_t to, std::uint64_t from, std::uint64_t bytes) const {
    check(more_.cuMemcpyDtoDAsync(to, from, bytes, copier_.stream().get()), "copy");
  }

  // The upload of the tables is timed too.
  double launch(CUfunction kernel, Launches BurstMove::* side) {
    return speed([&](const BurstMove& burst, std::size_t frame, std::uint64_t at) {
      if (frame == 0) copier_.load(burst.*side);
      copier_.start(kernel, burst.*side, frame, staged_.address() + at, {1, 1});
    });
  }

  // One copy for each page of each slice. Where a slice is not one run, a real copy needs more.
  // They are listed in the first round, which the median leaves out.
  Copies& pages_of(const BurstMove& burst, std::size_t index, std::uint64_t at) {
    Copies& copies = pages_[at];
    if (!copies.to.empty()) return copies;
    const Frame& frame = burst.frames[index];
    const kernels::FrameJob job = burst.gather.job(index, address_of(burst.gather.tables().data()));
    const std::span slices(reinterpret_cast<const kernels::SliceJob*>(to_pointer(job.slices)),
                           frame.slice_count);
    const std::span pages(reinterpret_cast<const PageId*>(to_pointer(job.pages)),
                          frame.rows.size() / job.page_rows.value);
    for (const kernels::SliceJob& slice : slices) {
      const std::uint64_t piece = std::uint64_t{slice.words} * slice.word_bytes / pages.size();
      for (const PageId page : pages) {
        copies.to.push_back(spare_.address() + at);
        copies.from.push_back(slice.address + page * slice.page_stride);
        copies.bytes.push_back(piece);
        at += piece;
      }
    }
    return copies;
  }

  // A burst's frames follow each other on the stream.
  double speed(const Enqueue& enqueue) const {
    std::vector<double> seconds(5);
    for (double& sum : seconds) {
      std::uint64_t at = 0;
      for (const BurstMove& burst : bursts_) {
        sum += timer_.seconds([&] {
          for (std::size_t frame = 0; frame < burst.frames.size(); ++frame) {
            enqueue(burst, frame, at);
            at += room_for(burst.frames[frame]);
          }
        });
      }
    }
    return static_cast<double>(total_) / median(seconds);
  }

  std::vector<BurstMove> bursts_;
  std::uint64_t total_ = add_up();
  std::map<std::uint64_t, Copies> pages_;  // by the frame's place
  Device& device_ = Device::get(0);
  Device::Current current_{device_};
  MoreCuda more_;
  Copier copier_{device_};
  Timer timer_{copier_.stream()};
  DeviceBuffer staged_{device_, total_};
  DeviceBuffer spare_{device_, total_};
};

void measure(const Row& row, Report& report) {
  const std::uint64_t bytes = report.is_small() ? 1 << 20 : 1 << 30;
  const std::uint64_t token_bytes =
      make_layout({row.from.preset, row.from.layers, "", 1, 1}, {}).bytes_per_row();
  const std::uint64_t pages = bytes / token_bytes / row.from.page_tokens;
  const Case what = with_pools({row.from, row.to, pages * row.from.page_tokens});
  Group prefill(what.from, {.devices = {0}});
  Group decode(what.to, {.devices = {0}});
  const Prompt source = place(what.from, 1, what.tokens);
  const Prompt target = place(what.to, 1, what.tokens);
  prefill.write(source);

  Frames frames(plan_bursts(prefill, source, decode, target, Options{}.slot_bytes, 0));
  const double batched = frames.batched();
  const double paged = frames.page_by_page();
  const double gather = frames.gather();
  const double scatter = frames.scatter();
  const double contiguous = frames.contiguous();
  require_ok(decode.take(target), row.title);
  const double ipc = frames.pool_to_pool();
  require_ok(decode.take(target), row.title);

  const std::string title = std::string(row.title) + ": ";
  report.figure(title + "a frame", frames.mebibytes_each(), "MiB");
  report.figure(title + "gather", gather / 1e9, "GB/s");
  report.figure(title + "scatter", scatter / 1e9, "GB/s");
  report.figure(title + "CUDA IPC's kernel", ipc / 1e9, "GB/s");
  report.figure(title + "contiguous copy", contiguous / 1e9, "GB/s");
  report.figure(title + "cuMemcpyBatchAsync", batched / 1e9, "GB/s");
  report.figure(title + "a copy for each page", paged / 1e9, "GB/s");
  report.at_least(title + "gather / contiguous", gather / contiguous, 0.9);
  report.at_least(title + "scatter / contiguous", scatter / contiguous, 0.9);
  report.at_least(title + "CUDA IPC's kernel / contiguous", ipc / contiguous, 0.8);
  report.at_least(title + "the slower / a copy for each page", std::min(gather, scatter) / paged,
                  10);
}

}  // namespace

void measure_kernels(Report& report) {
  const std::uint64_t layers = report.is_small() ? 2 : 32;
  const std::array<Row, 5> rows{
      {{"MLA", {"mla", layers}, {"mla", layers}},
       {"DeepSeek V3.2", {"deepseek-v3.2", layers}, {"deepseek-v3.2", layers}},
       {"GQA, TP 1 to 8", {"gqa-nhd", layers}, {"gqa-nhd", layers, 8}},
       {"GQA, TP 8 to 1", {"gqa-nhd", layers, 8}, {"gqa-nhd", layers}},
       {"GQA, HND to NHD", {"gqa-hnd", layers, 1, 1, 16}, {"gqa-nhd", layers, 1, 1, 16}}}};
  for (const Row& row : rows) measure(row, report);
}

}  // namespace baton::kv::test
