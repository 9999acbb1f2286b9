// Checks the GPU path on a machine with one GPU. This process never touches CUDA, so a stage that
// crashes or hangs does not take the others with it.

#include <array>
#include <csignal>
#include <cstdio>

#include <getopt.h>
#include <unistd.h>

#include "stages.h"

namespace baton::kv::test {
namespace {

constexpr const char* kUsage = R"(usage: baton-gpu-check [OPTION...]

Checks libbaton_kv's kernels and its transports on the first visible GPU, and measures them.

  --nccl FILE     libnccl.so.2, of version 2.28.9 or later. By default the loader's, or else that
                  of a Python environment on the PATH
  --stage NAME    runs only this stage, and may be repeated
  --json FILE     writes the verdicts and the figures there too
  --require-gpu   fails if there is no GPU
  --patience N    gives each stage N times its time limit
  --small         moves little, and judges no speed

It exits with 0 if all is well, 1 if a check failed, 3 if only a speed bar was missed, and 77 if
there is no GPU.

Stages:
)";

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;
constexpr int kTooSlow = 3;
constexpr int kNoGpu = 77;

struct Stage {
  const char* name;
  const char* title;
  void (*run)(Report&);
  unsigned seconds;
};

// The limits add up to less than five minutes.
constexpr Stage kMachine{"machine", "The machine", describe_machine, 20};
constexpr std::array<Stage, 11> kStages{
    {{"kernels", "Kernels against the oracle", check_kernels, 25},
     {"self-send", "NCCL, sending to itself", check_self_send, 15},
     {"transports", "CUDA IPC, pinned slots and libfabric between two processes", check_transports,
      30},
     {"faults", "A refusal, a cancel and a kill between two processes", check_faults, 30},
     {"dead-peer", "A silent peer and a dead one beside a live one", check_dead_peer, 30},
     {"four-pairs", "Two prefill and two decode processes at once", check_four_pairs, 25},
     {"settings", "Ends whose settings differ", check_settings, 20},
     {"capture", "A transfer during another thread's graph capture", check_capture, 15},
     {"bandwidth", "Bandwidth of the kernels", measure_kernels, 35},
     {"pipeline", "Bandwidth of the pipeline", measure_pipeline, 25},
     {"busy", "Transfers beside a busy compute stream", measure_busy_gpu, 25}}};

struct Choices {
  std::vector<std::string> stages;  // none for all
  std::string json;
  bool require_gpu = false;
  unsigned patience = 1;
  bool small = false;
};

const char* word_for(int status) {
  if (status == kNoGpu) return "SKIPPED";
  return status == 0 ? "PASSED" : status == kTooSlow ? "MISSED A SPEED BAR" : "FAILED";
}

int run_here(const Stage& stage, const Choices& choices, const Channel& parent) {
  alarm(stage.seconds * choices.patience);
  Report report(parent, choices.small);
  try {
    stage.run(report);
    return report.met_its_bars() ? 0 : kTooSlow;
  } catch (const NoGpu& error) {
    report.text("there is no GPU", error.what());
    return choices.require_gpu ? kFailed : kNoGpu;
  } catch (const std::exception& error) {
    report.text("error", error.what());
    return kFailed;
  }
}

int run_apart(const Stage& stage, const Choices& choices, Record& record) {
  std::printf("%s (%s)\n", stage.title, stage.name);
  const Clock::time_point start = Clock::now();
  Child child([&](const Channel& parent) { return run_here(stage, choices, parent); });
  record.read_stage(stage.name, child.channel());
  const int status = child.wait();
  if (status == 128 + SIGALRM) {
    std::printf("  it did not finish in %u s\n", stage.seconds * choices.patience);
  } else if (status > 128) {
    std::printf("  it was ended by signal %d\n", status - 128);
  }
  record.end_stage(word_for(status), seconds_since(start));
  std::printf("  %s in %.1f s\n\n", word_for(status), seconds_since(start));
  return status == 0 || status == kTooSlow || status == kNoGpu ? status : kFailed;
}

int run_stages(const Choices& choices, Record& record) {
  if (const int status = run_apart(kMachine, choices, record); status != 0) return status;
  int verdict = 0;
  for (const Stage& stage : kStages) {
    if (!choices.stages.empty() && std::ranges::count(choices.stages, stage.name) == 0) continue;
    const int status = run_apart(stage, choices, record);
    if (status != 0 && verdict != kFailed) verdict = status;
  }
  return verdict;
}

void set_environment() {
  if (std::getenv("BATON_NCCL_LIBRARY") == nullptr) {
    const Child finder([](const Channel& parent) {
      parent.send(find_nccl());
      return 0;
    });
    setenv("BATON_NCCL_LIBRARY", finder.channel().receive().c_str(), 1);
  }
  // Sockets on loopback are the one way between two ranks of one GPU, and need no network.
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_RAS_ENABLE", "0", 1);
  setenv("NCCL_DEBUG", "WARN", 0);
}

int print_usage(std::FILE* to, int status) {
  std::fputs(kUsage, to);
  for (const Stage& stage : kStages) std::fprintf(to, "  %-15s %s\n", stage.name, stage.title);
  return status;
}

// Returns false if the option or its value is wrong.
bool choose(int flag, const char* value, Choices& choices) {
  switch (flag) {
    case 'n':
      return setenv("BATON_NCCL_LIBRARY", value, 1) == 0;
    case 't':
      choices.stages.emplace_back(value);
      return std::ranges::count(kStages, choices.stages.back(), &Stage::name) > 0;
    case 'j':
      choices.json = value;
      return true;
    case 'r':
      choices.require_gpu = true;
      return true;
    case 'p':
      choices.patience = std::strtoul(value, nullptr, 10);
      return choices.patience >= 1 && choices.patience <= 1000;
    case 's':
      choices.small = true;
      return true;
    default:
      return false;
  }
}

}  // namespace
}  // namespace baton::kv::test

int main(int count, char** arguments) try {
  using namespace baton::kv::test;
  constexpr std::array<option, 8> kOptions{{{"nccl", required_argument, nullptr, 'n'},
                                            {"stage", required_argument, nullptr, 't'},
                                            {"json", required_argument, nullptr, 'j'},
                                            {"require-gpu", no_argument, nullptr, 'r'},
                                            {"patience", required_argument, nullptr, 'p'},
                                            {"small", no_argument, nullptr, 's'},
                                            {"help", no_argument, nullptr, 'h'}}};
  Choices choices;
  for (int flag = 0; (flag = getopt_long(count, arguments, "h", kOptions.data(), nullptr)) != -1;) {
    if (flag == 'h') return print_usage(stdout, 0);
    if (!choose(flag, optarg, choices)) return print_usage(stderr, kWrongUsage);
  }
  if (optind < count) return print_usage(stderr, kWrongUsage);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  set_environment();

  Record record;
  const int verdict = run_stages(choices, record);
  std::printf("%s\n", word_for(verdict));
  if (!choices.json.empty()) record.write(choices.json, word_for(verdict));
  return verdict;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return baton::kv::test::kFailed;
}
