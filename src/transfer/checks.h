#pragma once

#include <set>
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
// The part of that which needs no secret.
void check_transport_options(const Options& options);
void check_slot_bytes(std::uint64_t bytes);
void check_manifest(const Layout& layout, const Manifest& manifest);
// That a side's own list has the right length, lies in its pool, and has no page twice.
void check_pages(const Layout& layout, const Manifest& manifest, std::span<const PageId> pages);
void check_same_prompt(const Manifest& sender, const Manifest& receiver);

std::set<std::string_view> allowed_transports(const Options& options);
// By its name, and not only as a part of "auto".
bool names_transport(const Options& options, std::string_view name);

inline bool stays_on_host(std::string_view transport) {
  return transport == "ipc" || transport == "shm";
}

inline bool suits_tls(std::string_view transport) {
  return stays_on_host(transport) || transport == "tcp";
}

// For messages.
std::string describe(const Plane& plane);

}  // namespace baton::kv
