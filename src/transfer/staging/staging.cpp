#include "staging/staging.h"

namespace baton::kv {

Burst::Burst(Route& of, const PageList& own_pages, const Chunk& chunk, std::vector<Strip> staged)
    : route(of),
      pages(own_pages),
      first_slice(chunk.first_slice),
      strips(std::move(staged)),
      frames(cut_frames(strips, chunk.rows, std::max(pages.page_rows, route.peer.page_rows()),
                        route.slot_bytes)) {}

Burst::Burst(Route& of, const PageList& own_pages, const Chunk& chunk)
    : Burst(of, own_pages, chunk, {chunk.of(of.strips).begin(), chunk.of(of.strips).end()}) {}

kernels::Word16 Burst::stamp(const Frame& frame) const {
  return {route.id.epoch + route.id.serial,
          frame.rows.begin * kMaxPlanes + first_slice + frame.first_slice};
}

void throw_wrong_stamp() {
  throw TransferError("a frame arrived that was not meant for these pages");
}

Staging& Stagings::of(const Pool& pool) {
  const std::optional<int> device = pool.memory().device();
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Staging>& staging = made_[device];
  if (!staging) {
    staging = device ? make_device_staging(*device, options_) : make_host_staging(options_);
  }
  return *staging;
}

}  // namespace baton::kv
