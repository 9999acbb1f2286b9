#pragma once

#include <span>

#include <sys/uio.h>

#include "messages.h"

// What moves where. Both sides work it out from the manifest, with no socket in sight. A check
// that fails throws a TransferError that gives both numbers.
namespace baton::kv {

// Also the most pieces that one vectored call takes.
inline constexpr std::size_t kMaxFramePages = 1024;

Expect make_expect(AttemptId id, const Pool& pool, const Manifest& manifest);

// That the receiver expects the prompt and the layout that the sender has.
void check_agreement(const Expect& expect, const Pool& pool, const Manifest& manifest);

// That a side's own list has the right length, lies in its pool, and has no page twice.
void check_pages(const Pool& pool, const Manifest& manifest, std::span<const PageId> pages);

// The valid bytes of a frame's pages. `pages` is the side's own list, and the frame lies in it.
std::vector<iovec> locate_frame(const Pool& pool, const Manifest& manifest,
                                std::span<const PageId> pages, const Data& frame);

std::uint64_t total_bytes(std::span<const iovec> pieces);

}  // namespace baton::kv
