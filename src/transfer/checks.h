#pragma once

#include <span>
#include <string_view>

#include "baton/transfer/transfer.h"

// What a side checks before a byte moves. Each throws a TransferError that gives both numbers.
namespace baton::kv {

void require_within(std::string_view what, std::uint64_t value, std::uint64_t least,
                    std::uint64_t most);
void require_equal(std::string_view what, const std::string& sender, const std::string& receiver);
void require_equal(std::string_view what, std::uint64_t sender, std::uint64_t receiver);

void check_options(const Options& options);
void check_manifest(const Layout& layout, const Manifest& manifest);
// That a side's own list has the right length, lies in its pool, and has no page twice.
void check_pages(const Layout& layout, const Manifest& manifest, std::span<const PageId> pages);
void check_same_prompt(const Manifest& sender, const Manifest& receiver);

// For messages.
std::string describe(const Plane& plane);

}  // namespace baton::kv
