// Checks the GPU path on a machine with one GPU. This process never touches CUDA, so a stage that
// crashes or hangs does not take the others with it.

#include <csignal>
#include <cstdio>

#include <getopt.h>
#include <unistd.h>

#include "gpu/communicator.h"
#include "stages.h"
#include "support/child.h"

namespace baton::kv::test {
namespace {

constexpr const char* kUsage = R"(usage: baton-gpu-check [--nccl FILE] [--small]

Checks libbaton_kv's kernels and its NCCL pipeline on the first visible GPU, and measures them.

  --nccl FILE   libnccl.so.2, of version 2.28.9 or later, if the loader does not find it
  --small       moves little, and judges no speed

It exits with 0 if all is well, 1 if a check failed, 3 if only a speed bar was missed, and 77 if
there is no GPU.
)";

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;
constexpr int kTooSlow = 3;
constexpr int kNoGpu = 77;

struct Stage {
  const char* title;
  bool (*run)(Scale);
  unsigned seconds;
};

// With the look at the device, the limits add up to less than five minutes.
constexpr unsigned kDeviceSeconds = 20;
constexpr std::array<Stage, 5> kStages{{{"Kernels against the oracle", check_kernels, 60},
                                        {"NCCL, sending to itself", check_self_send, 25},
                                        {"NCCL between two processes", check_two_processes, 75},
                                        {"Bandwidth of the kernels", measure_kernels, 70},
                                        {"Bandwidth of the pipeline", measure_pipeline, 45}}};

int run_apart(unsigned seconds, const std::function<int()>& body) {
  const int status = Child([&](const Channel&) {
                       alarm(seconds);
                       return body();
                     }).wait();
  if (status == 128 + SIGALRM) {
    std::printf("  it did not finish in %u s\n", seconds);
  } else if (status > 128) {
    std::printf("  it was ended by signal %d\n", status - 128);
  }
  return status;
}

int describe_device() {
  CUdevice device = 0;
  try {
    check(cuda().cuInit(0), "start");
    check(cuda().cuDeviceGet(&device, 0), "find a device");
  } catch (const TransferError& error) {
    std::printf("SKIPPED, since there is no GPU: %s\n", error.what());
    return kNoGpu;
  }
  Device::get(0);
  std::array<char, 256> name{};
  check(MoreCuda().cuDeviceGetName(name.data(), name.size(), device), "name the device");
  std::printf("Device: %s. NCCL: %lu.\n", name.data(), Communicator::version());
  return 0;
}

int run_stages(Scale scale) {
  if (const int status = run_apart(kDeviceSeconds, describe_device); status != 0) {
    return status == kNoGpu ? kNoGpu : kFailed;
  }
  int verdict = 0;
  const auto word = [](int status) {
    return status == 0 ? "PASSED" : status == kTooSlow ? "MISSED A SPEED BAR" : "FAILED";
  };
  for (const Stage& stage : kStages) {
    std::printf("\n%s\n", stage.title);
    const Clock::time_point start = Clock::now();
    const int status = run_apart(stage.seconds, [&] { return stage.run(scale) ? 0 : kTooSlow; });
    std::printf("  %s in %.1f s\n", word(status),
                std::chrono::duration<double>(Clock::now() - start).count());
    if (status != 0 && verdict != kFailed) verdict = status == kTooSlow ? kTooSlow : kFailed;
  }
  std::printf("\n%s\n", word(verdict));
  return verdict;
}

}  // namespace

bool report(const std::string& what, double ratio, double bar, Scale scale) {
  const char* verdict = scale.small ? "not judged" : ratio >= bar ? "met" : "MISSED";
  std::printf("    %-40s %7.2f   bar %5.2f   %s\n", what.c_str(), ratio, bar, verdict);
  return scale.small || ratio >= bar;
}

}  // namespace baton::kv::test

int main(int count, char** arguments) {
  using namespace baton::kv::test;
  constexpr std::array<option, 4> kOptions{{{"nccl", required_argument, nullptr, 'n'},
                                            {"small", no_argument, nullptr, 's'},
                                            {"help", no_argument, nullptr, 'h'}}};
  Scale scale;
  for (int flag = 0; (flag = getopt_long(count, arguments, "h", kOptions.data(), nullptr)) != -1;) {
    if (flag == 'n') {
      setenv("BATON_NCCL_LIBRARY", optarg, 1);
    } else if (flag == 's') {
      scale.small = true;
    } else {
      std::fputs(kUsage, flag == 'h' ? stdout : stderr);
      return flag == 'h' ? 0 : kWrongUsage;
    }
  }
  if (optind < count) {
    std::fputs(kUsage, stderr);
    return kWrongUsage;
  }
  // Sockets on loopback are the one way between two ranks of one GPU, and need no network.
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_RAS_ENABLE", "0", 1);
  setenv("NCCL_DEBUG", "WARN", 0);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return run_stages(scale);
}
