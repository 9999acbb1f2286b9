#include "checks.h"

#include <algorithm>
#include <sstream>

namespace baton::kv {

using std::to_string;

void require_within(std::string_view what, std::uint64_t value, std::uint64_t least,
                    std::uint64_t most) {
  if (value >= least && value <= most) return;
  throw TransferError(std::string(what) + " is " + to_string(value) + ", and must be from " +
                      to_string(least) + " to " + to_string(most));
}

void require_equal(std::string_view what, const std::string& sender, const std::string& receiver) {
  if (sender == receiver) return;
  throw TransferError(std::string(what) + " differs: prefill has " + sender + ", decode has " +
                      receiver);
}

void require_equal(std::string_view what, std::uint64_t sender, std::uint64_t receiver) {
  if (sender != receiver) require_equal(what, to_string(sender), to_string(receiver));
}

void check_options(const Options& options) {
  constexpr std::uint64_t kWeekMs = std::uint64_t{7} * 24 * 3600 * 1000;
  require_within("the length of the secret", options.secret.size(), kMinSecretBytes, 65536);
  require_within("the timeout in ms", options.timeout.count(), 1, kWeekMs);
  if (options.lease) require_within("the lease in ms", options.lease->count(), 1, kWeekMs);
  check_transport_options(options);
}

void check_transport_options(const Options& options) {
  check_slot_bytes(options.slot_bytes);
  require_within("max_pairs", options.max_pairs, 1, 1024);
  if (allowed_transports(options).empty()) {
    throw TransferError("no transport is left of \"" + options.transports +
                        "\": TLS rules out fabric and nccl, and no shared memory rules out ipc and "
                        "shm");
  }
}

void check_slot_bytes(std::uint64_t bytes) {
  require_within("slot_bytes", bytes, 4096, 1 << 30);
}

namespace {

std::vector<std::string> listed_transports(const Options& options) {
  std::vector<std::string> names;
  std::istringstream list(options.transports + ",");
  for (std::string name; std::getline(list >> std::ws, name, ',');)
    names.push_back(name.substr(0, name.find_last_not_of(' ') + 1));
  return names;
}

}  // namespace

bool names_transport(const Options& options, std::string_view name) {
  return std::ranges::count(listed_transports(options), name) > 0;
}

std::set<std::string_view> allowed_transports(const Options& options) {
  std::set<std::string_view> allowed;
  for (const std::string& entry : listed_transports(options)) {
    const bool excludes = entry.starts_with('-');
    const auto* known = std::ranges::find(kTransportNames, entry.substr(excludes ? 1 : 0));
    if (entry == "auto") {
      allowed.insert(kTransportNames.begin(), kTransportNames.end());
    } else if (known == kTransportNames.end()) {
      throw TransferError("there is no transport \"" + entry +
                          "\"; name auto, or some of ipc, shm, fabric, nccl and tcp");
    } else if (excludes) {
      allowed.erase(*known);
    } else {
      allowed.insert(*known);
    }
  }
  std::erase_if(allowed, [&](std::string_view name) {
    return (!options.shared_memory && stays_on_host(name)) || (options.tls && !suits_tls(name));
  });
  return allowed;
}

void check_manifest(const Layout& layout, const Manifest& manifest) {
  require_within("token_count", manifest.token_count, 0, std::uint64_t{1} << 31);
  require_within("first_token", manifest.first_token, 0, manifest.token_count);
  if (manifest.first_token != manifest.token_count &&
      manifest.first_token % layout.page_tokens != 0) {
    throw TransferError("token " + to_string(manifest.first_token) + " does not start a page of " +
                        to_string(layout.page_tokens) + " tokens");
  }
}

void check_pages(const Layout& layout, const Manifest& manifest, std::span<const PageId> pages) {
  check_manifest(layout, manifest);
  const std::uint64_t tokens = manifest.token_count - manifest.first_token;
  const std::uint64_t needed = layout.pages_for(tokens);
  if (needed > layout.page_count) {
    throw TransferError(to_string(tokens) + " tokens do not fit a pool of " +
                        to_string(layout.page_count * layout.page_tokens));
  }
  if (pages.size() != needed) {
    throw TransferError(to_string(tokens) + " tokens need " + to_string(needed) + " pages, but " +
                        to_string(pages.size()) + " were given");
  }
  std::vector<PageId> sorted(pages.begin(), pages.end());
  std::ranges::sort(sorted);
  if (!sorted.empty() && sorted.back() >= layout.page_count) {
    throw TransferError("page " + to_string(sorted.back()) + " is outside the pool of " +
                        to_string(layout.page_count));
  }
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    throw TransferError("page " + to_string(*twice) + " is listed twice");
  }
}

void check_same_prompt(const Manifest& sender, const Manifest& receiver) {
  require_equal("the prompt's length", sender.token_count, receiver.token_count);
  require_equal("the prompt's digest", sender.token_digest, receiver.token_digest);
}

std::string describe(const Plane& plane) {
  return "\"" + plane.name + "\" of layer " + to_string(plane.layer);
}

}  // namespace baton::kv
