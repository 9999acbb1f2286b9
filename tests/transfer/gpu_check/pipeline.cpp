// The whole library between two processes, beside bare sends and receives of as many bytes.

#include "processes.h"

namespace baton::kv::test {
namespace {

double free_mebibytes() {
  const Device::Current current(Device::get(0));
  std::size_t free = 0;
  std::size_t total = 0;
  check(MoreCuda().cuMemGetInfo(&free, &total), "tell its free memory");
  return static_cast<double>(free) / (1 << 20);
}

}  // namespace

void measure_pipeline(Report& report) {
  const Case what = report.is_small() ? one_to_one(2, 640) : one_to_one(61, 10'240);
  Prefill prefill(what, "prefill");
  name_host("decode");
  Receiver receiver(usual_options);
  Target target(what);
  const std::uint64_t bytes = bytes_of(target.pools, what.tokens);

  report.figure("the first request", target.fetch_whole(receiver, prefill), "s");
  const double free_before = free_mebibytes();
  Receiver another(usual_options);
  report.figure("a second pair's first request", target.fetch_whole(another, prefill), "s");
  report.figure("GPU memory of that pair, both halves", free_before - free_mebibytes(), "MiB");

  const std::string id = Communicator::make_id();
  std::optional<BareLink> bare;
  const auto move_bare = [&] {
    const Clock::time_point start = Clock::now();
    prefill.send_bare(id);
    if (!bare) bare.emplace(id, Communicator::Role::receiver);
    bare->move(bytes);
    return seconds_since(start);
  };
  move_bare();
  require_ok(target.pools.take(target.prompt), "the first requests");

  std::vector<double> ours;
  std::vector<double> theirs;
  for (int round = 0; round < 5; ++round) {
    ours.push_back(target.fetch_whole(receiver, prefill));
    theirs.push_back(move_bare());
  }
  require_ok(target.pools.take(target.prompt), "the pipeline");
  const double gigabytes = static_cast<double>(bytes) / 1e9;
  report.figure("the prompt", gigabytes, "GB");
  report.figure("the pipeline", gigabytes / median(ours), "GB/s");
  report.figure("bare sends and receives", gigabytes / median(theirs), "GB/s");
  report.at_least("pipeline / bare", median(theirs) / median(ours), 0.8);
}

}  // namespace baton::kv::test
