#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "baton/generation/page_digest.h"

// A prompt has one placeholder for each image, which the engine expands to many tokens. We route on
// the expanded prompt, with an id that stands for the image in some of its positions.
namespace baton::engines {

// The name under which an engine caches an image, and which its KV events repeat. `content` is the
// digest of the image's bytes.
std::string image_label(const generation::Digest& content, std::string_view salt);
// It is negative, and so no token's. It is the same under every salt, because SGLang repeats the
// first label that anyone has given an image.
TokenId routing_id_of(std::string_view label);

// A prompt as we have tokenized it.
struct ImagePrompt {
  struct Image {
    std::size_t position = 0;  // of its placeholder
    std::uint64_t shape = 0;   // images of one shape expand alike
    TokenId routing_id = 0;
  };

  std::vector<TokenId> ids;
  std::vector<Image> images;  // in order
};

// The same prompt as the engine has run it.
struct ExpandedPrompt {
  struct Span {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  std::vector<TokenId> ids;
  // vLLM tells where the images lie, and its events mark each one's first position. SGLang tells
  // nothing, and its events mark every position that holds a part of an image.
  std::vector<Span> images;
};

// What one model's engines have been seen to make of images. It may be used from any thread.
class ImageExpansions {
 public:
  struct Expanded {
    std::vector<TokenId> ids;          // as KV events will show them
    std::vector<std::size_t> unknown;  // which images count as one token, since their shape is new
  };

  Expanded expand(const ImagePrompt& prompt) const;
  // It stops at an image that it cannot tell from the text around it.
  void learn(const ImagePrompt& prompt, const ExpandedPrompt& theirs);
  void forget(const ImagePrompt& prompt);

 private:
  struct Run {
    std::optional<TokenId> id;  // none for the image's own
    std::size_t count = 0;
  };

  struct Expansion {
    // The tokens beside the placeholder that it replaces too, as where two line breaks merge.
    // Another image beside it is noted in the same way, since their line breaks merge as well.
    std::optional<TokenId> before;
    std::optional<TokenId> after;
    std::vector<Run> runs;
  };

  static std::vector<Run> to_runs(std::span<const TokenId> ids, std::optional<std::size_t> start);
  const Expansion* find(std::uint64_t shape, TokenId before, TokenId after) const;
  void add(std::uint64_t shape, Expansion expansion);

  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::vector<Expansion>> by_shape_;
  std::size_t runs_added_ = 0;
};

}  // namespace baton::engines
