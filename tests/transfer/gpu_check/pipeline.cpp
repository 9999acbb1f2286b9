// The whole library between two processes, beside bare sends and receives of as many bytes.

#include "processes.h"

namespace baton::kv::test {

void measure_pipeline(Report& report) {
  const Case what = report.is_small() ? one_to_one(2, 640) : one_to_one(61, 10'240);
  Prefill prefill(what, "prefill");
  name_host("decode");
  Receiver receiver(usual_options);
  Target target(what);
  const std::uint64_t bytes = bytes_of(target.pools, what.tokens);

  const Offered first = prefill.offer();  // Prefill has its memory once it answers.
  const double idle = free_mebibytes();
  const Clock::time_point begun = Clock::now();
  receiver.prepare(target.pools.pools()[0]);
  report.figure("preparing an end", seconds_since(begun), "s");
  const double prepared = free_mebibytes();
  report.figure("GPU memory of that end", idle - prepared, "MiB");
  const Clock::time_point asked = Clock::now();
  require_ok(outcome(target.fetch(receiver, first)), "the first request");
  report.figure("the first request", seconds_since(asked), "s");
  require_ok(prefill.outcome(), "prefill");
  Options one_pair = usual_options;
  one_pair.max_pairs = 1;
  Options no_pair = usual_options;
  no_pair.transports = "tcp";
  const double pair = (prepared - free_mebibytes()) / 2;
  report.figure("GPU memory of one half of a pair", pair, "MiB");
  report.below(
      "that / what baton_kv_device_bytes allows for it",
      pair * (1 << 20) / static_cast<double>(device_bytes(one_pair) - device_bytes(no_pair)), 1);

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
  require_ok(target.pools.take(target.prompt), "the first request");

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
