#include "baton/transfer/layout.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include "checks.h"

namespace baton::kv {
namespace {

using std::to_string;

// With these, no address or size that is derived from a layout can overflow.
constexpr std::uint64_t kMaxAddress = std::uint64_t{1} << 57;
constexpr std::uint64_t kMaxNameBytes = 255;
constexpr std::uint64_t kMaxIdentityBytes = 4096;

struct Axis {
  const char* name;
  std::uint64_t count;
  std::uint64_t stride;
};

std::uint64_t reach(std::uint64_t start, std::uint64_t steps, std::uint64_t stride) {
  if (start > kMaxAddress || (steps > 0 && stride > (kMaxAddress - start) / steps)) {
    throw TransferError("it reaches past the end of the address space");
  }
  return start + steps * stride;
}

// Returns the offset past its last byte.
std::uint64_t check_plane(const Layout& layout, const Plane& plane) {
  require_within("the length of its name", plane.name.size(), 1, kMaxNameBytes);
  require_within("heads", plane.heads, 1, 4096);
  require_within("row_bytes", plane.row_bytes, 1, 1 << 30);
  const std::uint64_t ranks = layout.shard.tp_size;
  if (plane.heads % ranks != 0 && ranks % plane.heads != 0) {
    throw TransferError(to_string(plane.heads) + " heads cannot be shared evenly by " +
                        to_string(ranks) + " tensor-parallel ranks");
  }

  std::array<Axis, 3> axes{{{"token_stride", layout.page_rows(), plane.token_stride},
                            {"head_stride", layout.shard.heads_of(plane).count, plane.head_stride},
                            {"page_stride", layout.page_count, plane.page_stride}}};
  std::ranges::sort(axes, {}, &Axis::stride);
  std::uint64_t span = plane.row_bytes;
  for (const Axis& axis : axes) {
    if (axis.count > 1 && axis.stride < span) {
      throw TransferError(std::string("its rows overlap: ") + axis.name + " is " +
                          to_string(axis.stride) + ", and must be at least " + to_string(span));
    }
    span = reach(span, axis.count - 1, axis.stride);
  }
  return reach(plane.offset, 1, span);
}

}  // namespace

std::uint64_t Shard::copies_of(const Plane& plane) const {
  return std::max<std::uint64_t>(tp_size / plane.heads, 1);
}

HeadRange Shard::heads_of(const Plane& plane) const {
  const std::uint64_t count = std::max<std::uint64_t>(plane.heads / tp_size, 1);
  return {tp_rank / copies_of(plane) * count, count};
}

std::uint64_t Layout::bytes_per_row() const {
  std::uint64_t bytes = 0;
  for (const Plane& plane : planes) bytes += shard.heads_of(plane).count * plane.row_bytes;
  return bytes;
}

std::uint64_t Layout::span_of(const Plane& plane) const {
  return check_plane(*this, plane) - plane.offset;
}

std::uint64_t Layout::check() const {
  require_within("the length of the model's name", model.size(), 0, kMaxIdentityBytes);
  require_within("the length of the format's name", format.size(), 0, kMaxIdentityBytes);
  require_within("page_tokens", page_tokens, 1, 1 << 20);
  require_within("page_count", page_count, 1, std::uint64_t{1} << 32);
  require_within("tp_size", shard.tp_size, 1, kMaxShards);
  require_within("stages", shard.stages, 1, kMaxShards / shard.tp_size);
  require_within("tp_rank", shard.tp_rank, 0, shard.tp_size - 1);
  require_within("stage", shard.stage, 0, shard.stages - 1);
  require_within("the number of planes", planes.size(), 1, kMaxPlanes);

  std::set<std::pair<std::uint64_t, std::string_view>> seen;
  std::uint64_t bytes = 0;
  for (const Plane& plane : planes) {
    try {
      if (!seen.emplace(plane.layer, plane.name).second) throw TransferError("it is listed twice");
      bytes = std::max(bytes, check_plane(*this, plane));
    } catch (const TransferError& error) {
      throw TransferError(describe(plane) + ": " + error.what());
    }
  }
  return bytes;
}

}  // namespace baton::kv
