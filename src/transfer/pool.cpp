#include "baton/transfer/pool.h"

#include "checks.h"
#include "rows.h"

namespace baton::kv {

Pool::Pool(Layout layout, std::shared_ptr<const Memory> memory)
    : shared_(std::make_shared<Shared>(std::move(layout), std::move(memory))) {
  const std::uint64_t bytes = shared_->layout.check();
  if (bytes > shared_->memory->size()) {
    throw TransferError("the planes span " + std::to_string(bytes) +
                        " bytes, and their memory has " + std::to_string(shared_->memory->size()));
  }
}

Pool Pool::allocate(Layout layout, std::optional<int> device) {
  const std::uint64_t bytes = layout.check();
  return {std::move(layout),
          device ? Memory::allocate_on_device(bytes, *device) : Memory::allocate(bytes)};
}

std::uint64_t Pool::generation() const {
  std::uint64_t mixed = 0;
  for (const Plane& plane : layout().planes) {
    mixed = mixed * 0x9e3779b97f4a7c15 + memory().allocation_id(memory().address() + plane.offset);
  }
  return mixed;
}

void Pool::read_tokens(std::span<const PageId> pages, std::uint64_t begin, std::uint64_t end,
                       std::span<std::byte> packed) const {
  memory().read(locate(pages, begin, end, packed.size()), packed.data());
}

void Pool::write_tokens(std::span<const PageId> pages, std::uint64_t begin, std::uint64_t end,
                        std::span<const std::byte> packed) const {
  memory().write(locate(pages, begin, end, packed.size()), packed.data());
}

std::vector<Run> Pool::locate(std::span<const PageId> pages, std::uint64_t begin, std::uint64_t end,
                              std::uint64_t packed_size) const {
  const Layout& layout = shared_->layout;
  if (layout.whole_pages) throw TransferError("opaque pages have no row for a token");
  require_within("the end of the tokens", end, begin, pages.size() * layout.page_tokens);
  const std::uint64_t bytes = (end - begin) * layout.bytes_per_row();
  require_within("the size of the packed rows", packed_size, bytes, bytes);
  const std::vector<Tile> tiles =
      cut_tiles({pages, 0, layout.page_tokens}, {begin, end}, layout.page_tokens);
  for (const Tile& tile : tiles) require_within("a page", tile.page, 0, layout.page_count - 1);

  std::vector<Run> runs;
  for (std::size_t plane = 0; plane < layout.planes.size(); ++plane) {
    const Strip strip(layout, memory().address(), plane,
                      layout.shard.heads_of(layout.planes[plane]));
    for (const Tile& tile : tiles) {
      for_each_run(Loops(strip, tile, false), [&](Run run) { runs.push_back(run); });
    }
  }
  return runs;
}

}  // namespace baton::kv
