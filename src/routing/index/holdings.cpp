#include "holdings.h"

#include <utility>

#include "shrink.h"

namespace baton::routing::trie {
namespace {

std::uint64_t repeat_key(Place place, bool on_gpu) {
  return std::uint64_t{place.run} << 32U | std::uint64_t{place.offset} << 1U | (on_gpu ? 1U : 0U);
}

}  // namespace

Holdings::Holdings(Runs& runs, std::uint32_t cache)
    : runs_(&runs), on_gpu_(Holder::on_gpu(cache)), in_any_tier_(Holder::in_any_tier(cache)) {}

void Holdings::apply(const Change& change) {
  if (change.run == kNoRun) return;
  const Holders& holders = (*runs_)[change.run].holders;
  const std::size_t reach_before = holders.reach(in_any_tier_);
  const auto change_bit = change.adds ? &Holdings::add_bit : &Holdings::remove_bit;
  if (change.bits.on_gpu) (this->*change_bit)(change, true);
  if (change.bits.in_any_tier) (this->*change_bit)(change, false);
  const std::size_t reach = holders.reach(in_any_tier_);
  extent_ += reach - reach_before;
  if (change.adds) {
    if (reach_before == 0) held_runs_.insert(change.run);
    runs_->mark_stored(change.run);
    return;
  }
  if (reach == 0) held_runs_.erase(change.run);
  shrink_if_sparse(held_runs_);
  runs_->trim(change.run);
}

void Holdings::add_bit(const Change& change, bool on_gpu) {
  Holders& holders = (*runs_)[change.run].holders;
  for (const Range held : holders.add(on_gpu ? on_gpu_ : in_any_tier_, change.range)) {
    for (std::uint16_t offset = held.begin; offset < held.end; ++offset)
      ++repeats_[repeat_key({change.run, offset}, on_gpu)];
  }
}

void Holdings::remove_bit(const Change& change, bool on_gpu) {
  Holders& holders = (*runs_)[change.run].holders;
  const Holder holder = on_gpu ? on_gpu_ : in_any_tier_;
  Range rest = change.range;
  for (std::uint16_t offset = rest.begin; offset < rest.end && !repeats_.empty(); ++offset) {
    const auto repeat = repeats_.find(repeat_key({change.run, offset}, on_gpu));
    if (repeat == repeats_.end()) continue;
    if (--repeat->second == 0) repeats_.erase(repeat);
    if (rest.begin < offset) holders.remove(holder, {rest.begin, offset});
    rest.begin = offset + 1;
  }
  if (rest.begin < rest.end) holders.remove(holder, rest);
  shrink_if_sparse(repeats_);
}

void Holdings::clear() {
  repeats_ = decltype(repeats_)();
  for (const RunId id : runs()) apply({id, {0, Run::kMaxBlocks}, {true, true}});
  held_runs_ = decltype(held_runs_)();
}

}  // namespace baton::routing::trie
