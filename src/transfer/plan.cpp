#include "plan.h"

#include <algorithm>
#include <map>

#include "checks.h"

namespace baton::kv {
namespace {

void check_same_cache(const Layout& sender, const Layout& receiver) {
  const auto pages = [](const Layout& side) { return side.whole_pages ? "opaque" : "in rows"; };
  require_equal("the model", sender.model, receiver.model);
  require_equal("the cache's format", sender.format, receiver.format);
  require_equal("the content of a page", pages(sender), pages(receiver));
  if (sender.whole_pages) require_equal("the page size", sender.page_tokens, receiver.page_tokens);
}

void check_same_plane(const Plane& sender, const Plane& receiver) {
  if (sender.heads == receiver.heads && sender.row_bytes == receiver.row_bytes) return;
  require_equal("the number of heads in " + describe(sender), sender.heads, receiver.heads);
  require_equal("the size of a row in " + describe(sender), sender.row_bytes, receiver.row_bytes);
}

bool is_source(const Shard& sender, const Plane& plane, const Shard& receiver,
               std::optional<std::uint64_t> fixed_source) {
  const std::uint64_t copies = sender.copies_of(plane);
  const std::uint64_t turn = fixed_source ? *fixed_source % copies * receiver.tp_size : plane.layer;
  return sender.tp_rank % copies == (turn + receiver.tp_rank) % copies;
}

}  // namespace

std::vector<Slice> plan_link(const Layout& sender, const Layout& receiver,
                             std::optional<std::uint64_t> fixed_source) {
  check_same_cache(sender, receiver);
  std::map<std::pair<std::uint64_t, std::string_view>, std::size_t> sender_planes;
  for (std::size_t index = 0; index < sender.planes.size(); ++index) {
    sender_planes[{sender.planes[index].layer, sender.planes[index].name}] = index;
  }

  std::vector<Slice> slices;
  for (std::size_t index = 0; index < receiver.planes.size(); ++index) {
    const Plane& plane = receiver.planes[index];
    const auto found = sender_planes.find({plane.layer, plane.name});
    if (found == sender_planes.end()) continue;
    check_same_plane(sender.planes[found->second], plane);
    const HeadRange held = sender.shard.heads_of(plane);
    const HeadRange wanted = receiver.shard.heads_of(plane);
    const std::uint64_t first = std::max(held.first, wanted.first);
    const std::uint64_t end = std::min(held.first + held.count, wanted.first + wanted.count);
    if (first < end && is_source(sender.shard, plane, receiver.shard, fixed_source)) {
      slices.push_back({found->second, index, {first, end - first}});
    }
  }
  std::ranges::sort(slices, {}, [&](const Slice& slice) {
    return std::pair(receiver.planes[slice.receiver_plane].layer, slice.receiver_plane);
  });
  return slices;
}

void check_coverage(const Layout& receiver, std::vector<Slice> slices) {
  std::ranges::sort(slices, {}, [](const Slice& slice) {
    return std::pair(slice.receiver_plane, slice.heads.first);
  });
  auto slice = slices.begin();
  for (std::size_t index = 0; index < receiver.planes.size(); ++index) {
    const Plane& plane = receiver.planes[index];
    const HeadRange wanted = receiver.shard.heads_of(plane);
    std::uint64_t covered = 0;
    for (std::uint64_t next = 0; slice != slices.end() && slice->receiver_plane == index; ++slice) {
      if (slice->heads.first < next) {
        throw TransferError("two prefill ranks would send " + describe(plane));
      }
      next = slice->heads.first + slice->heads.count;
      covered += slice->heads.count;
    }
    if (covered == wanted.count || (covered == 0 && plane.optional)) continue;
    throw TransferError("prefill has " + std::to_string(covered) + " of the " +
                        std::to_string(wanted.count) + " heads that decode needs of " +
                        describe(plane));
  }
}

}  // namespace baton::kv
