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

void Holdings::add(Place place, Bits bits) {
  gather(place, bits, true);
}

void Holdings::remove(Place place, Bits bits) {
  if (!repeats_.empty()) {
    bits.on_gpu = bits.on_gpu && !remove_repeat(place, true);
    bits.in_any_tier = bits.in_any_tier && !remove_repeat(place, false);
  }
  gather(place, bits, false);
}

bool Holdings::remove_repeat(Place place, bool on_gpu) {
  const auto found = repeats_.find(repeat_key(place, on_gpu));
  if (found == repeats_.end()) return false;
  if (--found->second == 0) repeats_.erase(found);
  shrink_if_sparse(repeats_);
  return true;
}

void Holdings::gather(Place place, Bits bits, bool adds) {
  if (bits == Bits{}) return;
  const Range block{place.offset, static_cast<std::uint16_t>(place.offset + 1)};
  const bool is_alike = pending_.run == place.run && pending_.bits == bits;
  if (is_alike && pending_.range.end == block.begin) {
    pending_.range.end = block.end;
  } else if (is_alike && pending_.range.begin == block.end) {
    pending_.range.begin = block.begin;
  } else {
    flush();
    pending_ = {place.run, block, bits, adds};
  }
}

void Holdings::flush() {
  const Change change = std::exchange(pending_, {});
  if (change.run == kNoRun) return;
  const Holders& holders = (*runs_)[change.run].holders;
  extent_ -= holders.reach(in_any_tier_);
  if (change.bits.on_gpu) apply(change, true);
  if (change.bits.in_any_tier) apply(change, false);
  extent_ += holders.reach(in_any_tier_);
  if (change.adds) {
    runs_->mark_stored(change.run);
  } else {
    runs_->trim(change.run);
  }
}

void Holdings::apply(const Change& change, bool on_gpu) {
  Holders& holders = (*runs_)[change.run].holders;
  const Holder holder = on_gpu ? on_gpu_ : in_any_tier_;
  if (!change.adds) {
    holders.remove(holder, change.range);
    return;
  }
  for (const Range held : holders.add(holder, change.range)) {
    for (std::uint16_t offset = held.begin; offset < held.end; ++offset)
      ++repeats_[repeat_key({change.run, offset}, on_gpu)];
  }
}

void Holdings::clear(std::span<const RunId> ids) {
  for (const RunId id : ids) {
    pending_ = {.run = id, .range = {0, Run::kMaxBlocks}, .bits = {true, true}};
    flush();
  }
  repeats_ = decltype(repeats_)();
}

}  // namespace baton::routing::trie
