#include "sequence.h"

#include <algorithm>

#include "baton/base/big_endian.h"
#include "baton/base/text.h"

namespace baton::worker {

Sequence::Sequence(Request accepted)
    : request(std::move(accepted)),
      tokens(std::move(request.prompt)),
      prompt_tokens(tokens.size()) {}

// The salt is part of the digest, so that a cache cannot cross from one salt to another.
kv::Manifest Sequence::manifest() const {
  const Digest prompt =
      generation::sha256(bytes_of(std::span(tokens).first(prompt_tokens)), request.cache_salt);
  return {.room = request.bootstrap->room,
          .token_count = prompt_tokens,
          .token_digest = shorten(prompt)};
}

std::optional<generation::FinishReason> Sequence::finish_reason() const {
  if (std::ranges::count(request.sampling.stop_token_ids, tokens.back()) > 0)
    return generation::FinishReason::stop;
  if (output_tokens() >= *request.sampling.max_tokens) return generation::FinishReason::length;
  return std::nullopt;
}

std::string FirstToken::encode() const {
  return to_big_endian(token) + to_big_endian(cached_tokens) + (is_exact ? "e" : "");
}

Result<FirstToken> FirstToken::decode(std::string_view bytes, std::size_t vocab_size) {
  const auto token = from_big_endian(bytes.substr(0, 8));
  const auto cached = token ? from_big_endian(bytes.substr(8, 8)) : std::nullopt;
  if (!cached || *token >= vocab_size)
    return fail(ErrorKind::upstream, "prefill sent no valid first token");
  return FirstToken{static_cast<TokenId>(*token), *cached, bytes.substr(16) == "e"};
}

}  // namespace baton::worker
