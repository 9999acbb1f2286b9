// What transfers without a pause take from a model, and it from them. Both ends are in this
// process, so on one GPU the model bears the work of both.

#include <future>

#include "processes.h"
#include "timer.h"

namespace baton::kv::test {
namespace {

// Stands for a decode step, whose kernels follow each other and are bound by memory. Each layer is
// our gather, on a stream of the usual priority.
class Model {
 public:
  Model(const Case& weights, std::uint64_t max_blocks)
      : pool_(weights.from, on_first_gpu),
        prompt_(place(weights.from, 1, weights.tokens)),
        layer_(plan_bursts(pool_, prompt_, pool_, prompt_, 1 << 30, max_blocks).at(0)) {
    pool_.write(prompt_);
    copier_.load(layer_.gather);
  }

  // Returns the seconds that it took.
  double step() {
    return timer_.seconds([this] {
      for (int layer = 0; layer < kLayers; ++layer) {
        copier_.start(device_.gather, layer_.gather, 0, output_.address(), {1, 1});
      }
    });
  }

 private:
  static constexpr int kLayers = 60;

  Group pool_;
  Prompt prompt_;
  BurstMove layer_;
  Device& device_ = Device::get(0);
  Device::Current current_{device_};
  Copier copier_{device_, Stream::Priority::usual};
  Timer timer_{copier_.stream()};
  DeviceBuffer output_{device_, layer_.frames.at(0).bytes};
};

// An end reads the name of its host when it is made.
Options on_host(const char* host, const Options& options) {
  name_host(host);
  return options;
}

class Traffic {
 public:
  Traffic(const Case& what, int prefill_device, const Options& options)
      : sender_({"127.0.0.1", 0}, on_host("prefill", options)),
        receiver_(on_host("decode", options)),
        prefill_(what.from,
                 {.devices = {prefill_device}, .allocate_on_device = allocate_driver_mapped}),
        source_(place(what.from, 1, what.tokens)),
        target_(what) {
    prefill_.write(source_);
  }

  // Returns gigabytes a second.
  double move(int prompts) {
    const Clock::time_point start = Clock::now();
    for (int prompt = 0; prompt < prompts; ++prompt) {
      const Transfers sent = prefill_.offer_all(sender_, ++room_, source_);
      require_ok(outcome(target_.fetch(receiver_, {{"127.0.0.1", sender_.port()}, room_})),
                 "decode");
      require_ok(outcome(sent), "prefill");
    }
    const auto bytes = static_cast<double>(bytes_of(prefill_, source_.tokens));
    return bytes * prompts / 1e9 / seconds_since(start);
  }

  void verify() { require_ok(target_.pools.take(target_.prompt), "beside the model"); }

 private:
  Sender sender_;
  Receiver receiver_;
  Group prefill_;
  Prompt source_;
  Target target_;
  std::uint64_t room_ = 0;
};

// The mean, since a stall of a few steps must count.
double mean_step(Model& model, const std::function<bool(int steps)>& enough) {
  double sum = 0;
  int steps = 0;
  for (; steps == 0 || !enough(steps); ++steps) sum += model.step();
  return sum / steps;
}

void compare(const std::string& title, Model& model, Traffic& traffic, Report& report) {
  const int prompts = report.is_small() ? 1 : 4;
  const auto a_while = [&](int steps) { return steps >= (report.is_small() ? 1 : 50); };
  model.step();
  const double before = mean_step(model, a_while);
  std::future<double> speed = std::async(std::launch::async, [&] { return traffic.move(prompts); });
  const double beside = mean_step(model, [&](int) {
    return speed.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  const double alone = (before + mean_step(model, a_while)) / 2;
  report.figure(title + ": transfers beside it", speed.get(), "GB/s");
  traffic.verify();
  report.figure(title + ": a step alone", alone * 1e3, "ms");
  report.figure(title + ": a step beside transfers", beside * 1e3, "ms");
  report.below(title + ": beside / alone", beside / alone, 1.05);
}

// As many blocks of our kernels as the device holds at once.
std::uint64_t blocks_of_a_wave() {
  CUdevice device = 0;
  check(cuda().cuDeviceGet(&device, 0), "find a device");
  int processors = 0;
  check(MoreCuda().cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                        device),
        "count its processors");
  return static_cast<std::uint64_t>(processors) * kernels::kBlocksPerSm;
}

}  // namespace

void measure_busy_gpu(Report& report) {
  // In one context a send must not queue behind its own receive.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
  check(cuda().cuInit(0), "start");
  CUdevice second = 0;
  const bool has_second = cuda().cuDeviceGet(&second, 1) == CUDA_SUCCESS;
  if (!has_second) pretend_two_hosts();

  const Shape shape{"mla", report.is_small() ? 1U : 32U};
  const Case weights = with_pools({shape, shape, report.is_small() ? 64U : 6400U});
  Model short_blocks(weights, 0);
  Model long_blocks(weights, blocks_of_a_wave());
  for (const std::string transport : {"ipc", "tcp", "nccl"}) {
    Options options = usual_options;
    options.transports = transport;
    Traffic traffic(report.is_small() ? one_to_one(2, 640) : one_to_one(61, 6400),
                    has_second ? 1 : 0, options);
    traffic.move(1);
    report.figure(transport + " alone", traffic.move(report.is_small() ? 1 : 2), "GB/s");
    traffic.verify();
    compare(transport + ", short blocks", short_blocks, traffic, report);
    compare(transport + ", one wave of long blocks", long_blocks, traffic, report);
  }
}

}  // namespace baton::kv::test
