// Ends that differ must either work together, or be refused with the cause.

#include "processes.h"

namespace baton::kv::test {

void check_settings(Report& report) {
  const Case what = one_to_one(2, report.is_small() ? 640 : 40'000);
  Options usual = usual_options;
  usual.timeout = std::chrono::seconds(8);
  Options one_block = usual;
  one_block.max_blocks = 1;
  Options small_slots = usual;
  small_slots.slot_bytes /= 2;

  Prefill plain(what, "plain", usual);
  Prefill limited(what, "limited", one_block);
  Prefill overridden(what, "overridden", usual, {{"NCCL_MAX_NCHANNELS", "1"}});
  Prefill neighbour(what, "decode", usual);
  name_host("decode");
  Target target(what);

  bool all_well = true;
  const auto expect = [&](const char* name, Prefill& prefill, const Options& options,
                          std::string_view wanted) {
    Receiver receiver(options);
    std::string result = outcome(target.fetch(receiver, prefill.offer()));
    if (result == kOk) result = target.pools.take(target.prompt);
    require_ok(target.pools.wipe(target.prompt), name);
    report.text(name, result);
    all_well &= wanted == kOk ? result == kOk : result.contains(wanted);
  };
  expect("smaller slots on decode", plain, small_slots, kOk);
  expect("max_blocks on decode alone", plain, one_block, kOk);
  expect("max_blocks on prefill alone", limited, usual, kOk);
  expect("NCCL_MAX_NCHANNELS on prefill alone", overridden, usual, "NCCL_MAX_NCHANNELS");
  expect("both on one GPU of one host", neighbour, usual, "on the same GPU");
  if (!all_well) throw TransferError("one of these should have ended otherwise");
}

}  // namespace baton::kv::test
