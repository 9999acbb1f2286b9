#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "baton/base/ids.h"

// SGLang's name for a page of a KV cache: a SHA-256 chain over the salt and all tokens up to the
// page's end.
namespace baton::generation {

using Digest = std::array<char, 32>;

// Of `first` followed by `second`.
Digest sha256(std::string_view first, std::string_view second = {});

// `before` is that of the page before, if there is one.
Digest page_digest(std::span<const TokenId> page, const std::optional<Digest>& before,
                   std::string_view salt);
// Of each whole page.
std::vector<Digest> page_digests(std::span<const TokenId> tokens, std::size_t page_tokens,
                                 std::string_view salt);
// The first 8 bytes, big-endian, which KV events and fetch hints use.
std::uint64_t shorten(const Digest& digest);

}  // namespace baton::generation
