#include "holders.h"

#include <algorithm>

namespace baton::routing::trie {
namespace {

template <class Shares>
auto of_group(Shares& shares, std::uint32_t group) {
  const auto first = std::ranges::lower_bound(shares, group, {}, &Holders::Share::group);
  auto last = first;
  while (last != shares.end() && last->group == group) ++last;
  return std::span(first, last);
}

}  // namespace

std::vector<Range> Holders::add(Holder holder, Range range) {
  std::vector<Range> held;
  Range merged = range;
  for (Share& share : of_group(shares_, holder.group)) {
    const Range both{std::max(share.range.begin, range.begin),
                     std::min(share.range.end, range.end)};
    if ((share.bits & holder.bit) == 0 || both.begin > both.end) continue;
    if (both.begin < both.end) held.push_back(both);
    merged = {std::min(share.range.begin, merged.begin), std::max(share.range.end, merged.end)};
    share.bits &= ~holder.bit;
  }
  drop_empty(holder.group);
  join(holder, merged);
  return held;
}

void Holders::remove(Holder holder, Range range) {
  Range before{range.begin, range.begin};
  Range after{range.end, range.end};
  for (Share& share : of_group(shares_, holder.group)) {
    const bool overlaps = share.range.begin < range.end && range.begin < share.range.end;
    if ((share.bits & holder.bit) == 0 || !overlaps) continue;
    before.begin = std::min(before.begin, share.range.begin);
    after.end = std::max(after.end, share.range.end);
    share.bits &= ~holder.bit;
  }
  drop_empty(holder.group);
  if (before.begin < before.end) join(holder, before);
  if (after.begin < after.end) join(holder, after);
  if (shares_.size() < shares_.capacity() / 4) shares_.shrink_to_fit();
}

std::size_t Holders::reach(Holder holder) const {
  std::uint16_t end = 0;
  for (const Share& share : of_group(shares_, holder.group)) {
    if ((share.bits & holder.bit) != 0) end = std::max(end, share.range.end);
  }
  return end;
}

std::size_t Holders::reach() const {
  std::uint16_t end = 0;
  for (const Share& share : shares_) end = std::max(end, share.range.end);
  return end;
}

void Holders::join(Holder holder, Range range) {
  auto share = std::ranges::lower_bound(shares_, holder.group, {}, &Share::group);
  for (; share != shares_.end() && share->group == holder.group; ++share) {
    if (share->range != range) continue;
    share->bits |= holder.bit;
    return;
  }
  shares_.insert(share, {holder.group, range, holder.bit});
}

void Holders::drop_empty(std::uint32_t group) {
  const auto shares = of_group(shares_, group);
  const auto first = shares_.begin() + (shares.data() - shares_.data());
  const auto last = first + std::ssize(shares);
  shares_.erase(std::remove_if(first, last, [](const Share& share) { return share.bits == 0; }),
                last);
}

}  // namespace baton::routing::trie
