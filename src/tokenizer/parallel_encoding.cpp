#include "parallel_encoding.h"

#include "baton/base/helpers.h"

#include "utf8.h"

namespace baton::tokenizer {
namespace {

// Less is done before a helper has woken and warmed its caches.
constexpr std::size_t kLeastSharedBytes = 64 << 10;
constexpr std::size_t kPartBytes = 16 << 10;
// A helper learns of the request's budget, and of a client that has left, only between parts.
constexpr std::size_t kMostHelpedBytes = 128 << 10;

// What one thread encodes at a time.
struct Part {
  std::size_t chunk = 0;
  std::vector<Segment> segments;
  std::vector<TokenId> ids;
};

std::size_t bytes_of(Chunk chunk) {
  return chunk.empty() ? 0 : chunk.back().text.end - chunk[0].text.begin;
}

// The first space from `from` on that lies between two ASCII letters, or else the text's size.
std::size_t find_word_gap(std::string_view text, std::size_t from) {
  for (std::size_t at = text.find(' ', from); at < text.size() - 1; at = text.find(' ', at + 1)) {
    if (is_ascii_letter(text[at - 1]) && is_ascii_letter(text[at + 1])) return at;
  }
  return text.size();
}

// Every pattern that we scan begins a piece at such a gap, and looks no further from either side.
bool may_cut_at_word_gaps(const Pipeline& pipeline) {
  return pipeline.normalizer.has_only_normal_forms() && pipeline.normalized_tokens.empty() &&
         pipeline.pre_tokenizer.begins_with_scan();
}

std::vector<Part> make_parts(const Pipeline& pipeline, const Prompt& prompt,
                             std::span<const Chunk> chunks) {
  const bool may_cut = may_cut_at_word_gaps(pipeline);
  std::vector<Part> parts;
  for (std::size_t chunk = 0; chunk < chunks.size(); ++chunk) {
    parts.push_back({chunk});
    for (Segment segment : chunks[chunk]) {
      ByteRange& rest = segment.text;
      while (may_cut && rest.end - rest.begin > 2 * kPartBytes) {
        const std::size_t cut =
            find_word_gap(prompt.text.substr(0, rest.end), rest.begin + kPartBytes);
        if (cut == rest.end) break;
        parts.back().segments.push_back({{std::exchange(rest.begin, cut), cut}});
        parts.push_back({chunk});
      }
      parts.back().segments.push_back(segment);
    }
  }
  return parts;
}

}  // namespace

std::vector<std::vector<TokenId>> encode_chunks(EncoderPool& encoders, const Prompt& prompt,
                                                std::span<const Chunk> chunks) {
  std::vector<std::vector<TokenId>> ids(chunks.size());
  std::size_t bytes = 0;
  for (const Chunk chunk : chunks) bytes += bytes_of(chunk);
  if (bytes < kLeastSharedBytes || !Helpers::are_in_force()) {
    for (std::size_t chunk = 0; chunk < chunks.size(); ++chunk)
      ids[chunk] = encoders.encode(prompt, chunks[chunk]);
    return ids;
  }

  std::vector<Part> parts = make_parts(encoders.pipeline(), prompt, chunks);
  const auto encode = [&](Part& part) { part.ids = encoders.encode(prompt, part.segments); };
  std::vector<Part*> shared;
  for (Part& part : parts) {
    if (bytes_of(part.segments) > kMostHelpedBytes) {
      encode(part);
    } else {
      shared.push_back(&part);
    }
  }
  Helpers::for_each(shared.size(), [&](std::size_t index) { encode(*shared[index]); });
  for (Part& part : parts) {
    std::vector<TokenId>& whole = ids[part.chunk];
    if (whole.empty()) {
      whole = std::move(part.ids);
    } else {
      whole.insert(whole.end(), part.ids.begin(), part.ids.end());
    }
  }
  return ids;
}

}  // namespace baton::tokenizer
