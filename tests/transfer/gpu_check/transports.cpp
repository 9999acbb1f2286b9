// The transports whose kernels never wait, each between two processes on one GPU.

#include <array>
#include <deque>
#include <thread>

#include "processes.h"
#include "staging/staging.h"

namespace baton::kv::test {
namespace {

struct Way {
  const char* title;
  const char* transports;
  std::string_view wanted;
  const Placement& placement;

  Options options() const {
    Options chosen = usual_options;
    chosen.transports = transports;
    chosen.tls = wanted == "tls";
    return chosen;
  }
};

// A mapping keeps a dead sender's memory from its successor. Its context goes at once, so what
// counts is how much more comes back once we have had time to notice.
void watch_death(const Way& way, Prefill& prefill, std::optional<Receiver>& receiver,
                 double pool_mebibytes, Report& report) {
  prefill.kill();
  std::this_thread::sleep_for(std::chrono::milliseconds(700));
  const double with_receiver = free_mebibytes();
  receiver.reset();
  const double staging = static_cast<double>(staging_device_bytes(usual_options)) / (1 << 20);
  report.below(std::string(way.title) + ": the share of a dead prefill's pool that stays taken",
               (free_mebibytes() - with_receiver - staging) / pool_mebibytes, 0.5);
}

}  // namespace

void check_transports(Report& report) {
  const Case what = report.is_small() ? one_to_one(2, 640) : one_to_one(61, 6400);
  const std::array<Way, 5> ways{{{"CUDA IPC by a handle", "ipc,tcp", "ipc", on_first_gpu},
                                 {"CUDA IPC by a file", "ipc,tcp", "ipc", mapped_on_first_gpu},
                                 {"pinned slots and TCP", "tcp", "tcp", on_first_gpu},
                                 {"pinned slots and TLS", "tcp", "tls", on_first_gpu},
                                 {"libfabric", "fabric,tcp", "fabric", on_first_gpu}}};
  std::deque<Prefill> prefills;
  for (const Way& way : ways) {
    prefills.emplace_back(what, "host", way.options(), Prefill::Environment{}, way.placement);
  }
  // Once all have answered, none is still taking memory.
  std::vector<Offered> offers;
  offers.reserve(prefills.size());
  for (Prefill& prefill : prefills) offers.push_back(prefill.offer());
  Target target(what);
  const auto bytes = static_cast<double>(bytes_of(target.pools, what.tokens));

  for (std::size_t index = 0; index < ways.size(); ++index) {
    const Way& way = ways[index];
    Prefill& prefill = prefills[index];
    std::optional<Receiver> receiver(std::in_place, way.options());
    const Transfers first = target.fetch(*receiver, offers[index]);
    require_ok(outcome(first), way.title);
    require_ok(prefill.outcome(), way.title);
    require_ok(target.pools.take(target.prompt), way.title);
    if (first[0].transport() != way.wanted) {
      // A machine need not have libfabric.
      if (way.wanted != "fabric") throw TransferError(first[0].passed_over());
      report.text("libfabric was not tried", first[0].passed_over());
      continue;
    }
    report.figure(way.title, bytes / 1e9 / target.check_whole(*receiver, prefill, way.title),
                  "GB/s");
    if (way.wanted == "ipc") watch_death(way, prefill, receiver, bytes / (1 << 20), report);
  }
}

}  // namespace baton::kv::test
