#include "plan.h"

#include <algorithm>

#include "socket.h"

namespace baton::kv {
namespace {

using std::to_string;

std::string describe_components(const Pool& pool) {
  std::string text;
  for (const Component& component : pool.components) {
    if (!text.empty()) text += " + ";
    text += component.name + " of " + to_string(component.page_bytes) + " bytes";
    if (component.token_bytes > 0) text += " in rows of " + to_string(component.token_bytes);
  }
  return text;
}

void require_equal(const std::string& what, const std::string& sender,
                   const std::string& receiver) {
  if (sender == receiver) return;
  throw TransferError("the " + what + " differs: prefill has " + sender + ", decode has " +
                      receiver);
}

void check_first_token(const Pool& pool, const Manifest& manifest) {
  if (manifest.first_token <= manifest.token_count && manifest.first_token % pool.page_tokens == 0)
    return;
  throw TransferError("token " + to_string(manifest.first_token) +
                      " does not start a page of the " + to_string(manifest.token_count) +
                      " tokens");
}

}  // namespace

Expect make_expect(AttemptId id, const Pool& pool, const Manifest& manifest) {
  return {id, manifest, pool.model, pool.page_tokens, describe_components(pool)};
}

void check_agreement(const Expect& expect, const Pool& pool, const Manifest& manifest) {
  require_equal("model", pool.model, expect.model);
  require_equal("page size", to_string(pool.page_tokens), to_string(expect.page_tokens));
  require_equal("page content", describe_components(pool), expect.components);
  require_equal("prompt's length", to_string(manifest.token_count),
                to_string(expect.manifest.token_count));
  require_equal("prompt's digest", to_string(manifest.token_digest),
                to_string(expect.manifest.token_digest));
  check_first_token(pool, expect.manifest);
}

void check_pages(const Pool& pool, const Manifest& manifest, std::span<const PageId> pages) {
  check_first_token(pool, manifest);
  const std::size_t tokens = manifest.token_count - manifest.first_token;
  if (pages.size() != pool.pages_for(tokens)) {
    throw TransferError(to_string(tokens) + " tokens need " + to_string(pool.pages_for(tokens)) +
                        " pages, but " + to_string(pages.size()) + " were given");
  }
  std::vector<PageId> sorted(pages.begin(), pages.end());
  std::ranges::sort(sorted);
  if (!sorted.empty() && sorted.back() >= pool.page_count) {
    throw TransferError("page " + to_string(sorted.back()) + " is outside the pool of " +
                        to_string(pool.page_count));
  }
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    throw TransferError("page " + to_string(*twice) + " is listed twice");
  }
}

std::vector<iovec> locate_frame(const Pool& pool, const Manifest& manifest,
                                std::span<const PageId> pages, const Data& frame) {
  const Component& component = pool.components[frame.component];
  const std::size_t skipped_pages = manifest.first_token / pool.page_tokens;
  std::vector<iovec> pieces;
  pieces.reserve(frame.page_count);
  for (std::size_t page = frame.first_page; page < frame.first_page + frame.page_count; ++page) {
    // The tail of a last page holds another request's data.
    const std::size_t tokens =
        std::min(pool.page_tokens, manifest.token_count - page * pool.page_tokens);
    pieces.push_back(
        {component.page(pages[page - skipped_pages]),
         component.token_bytes > 0 ? tokens * component.token_bytes : component.page_bytes});
  }
  return pieces;
}

std::uint64_t total_bytes(std::span<const iovec> pieces) {
  std::uint64_t bytes = 0;
  for (const iovec& piece : pieces) bytes += piece.iov_len;
  return bytes;
}

}  // namespace baton::kv
