#include "baton/tokenizer/stream_decoder.h"

#include <algorithm>

#include "encoder.h"
#include "utf8.h"

namespace baton::tokenizer {
namespace {

constexpr std::string_view kReplacementCharacter = "\xef\xbf\xbd";

// Whether `byte` can follow `partial`, the first bytes of a character. The limits on the second
// byte rule out overlong forms, surrogates and codes past the last.
bool continues(std::string_view partial, std::uint8_t byte) {
  if (!is_continuation(byte)) return false;
  if (partial == "\xe0") return byte >= 0xa0;
  if (partial == "\xed") return byte < 0xa0;
  if (partial == "\xf0") return byte >= 0x90;
  return partial != "\xf4" || byte < 0x90;
}

bool starts_character(std::uint8_t byte) {
  return byte < 0x80 || (byte >= 0xc2 && byte <= 0xf4);
}

// Appends the characters that `bytes` complete, and leaves the start of the next in `partial`.
// Each broken stretch gives one U+FFFD. Returns whether there was none.
bool append_characters(std::string_view bytes, std::string& partial, std::string& out) {
  if (partial.empty() &&
      std::ranges::all_of(bytes, [](std::uint8_t byte) { return byte < 0x80; })) {
    out += bytes;
    return true;
  }
  bool valid = true;
  const auto append_broken = [&] {
    out += kReplacementCharacter;
    partial.clear();
    valid = false;
  };
  for (const char byte : bytes) {
    if (!partial.empty() && !continues(partial, byte)) append_broken();
    if (partial.empty() && !starts_character(byte)) {
      append_broken();
      continue;
    }
    partial += byte;
    if (partial.size() < character_size(partial[0])) continue;
    out += partial;
    partial.clear();
  }
  return valid;
}

}  // namespace

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, bool skip_special, bool continues_text)
    : pipeline_(&tokenizer.encoders_->pipeline()),
      strips_left_(continues_text ? 0 : pipeline_->decoder.strip_count),
      skip_special_(skip_special),
      at_start_(!continues_text) {}

void StreamDecoder::push(TokenId id, std::string& out) {
  const Decoder& decoder = pipeline_->decoder;
  if (id < 0 || id >= decoder.texts.size() || decoder.kinds[id] == TokenKind::none) return;
  if (skip_special_ && pipeline_->special[id]) return;

  const std::size_t start = out.size();
  std::string_view text = decoder.texts[id];
  if (!std::exchange(at_start_, false)) {
    out += decoder.separator;
  } else if (const auto first = decoder.first_texts.find(id); first != decoder.first_texts.end()) {
    text = first->second;
  }
  if (decoder.kinds[id] == TokenKind::fallback_byte) {
    fallback_run_ += text;
  } else if (decoder.kinds[id] == TokenKind::bytes) {
    append_characters(text, partial_, out);
  } else {
    release_held(out);
    out += text;
  }
  strip_start(start, out);
}

void StreamDecoder::finish(std::string& out) {
  const std::size_t start = out.size();
  release_held(out);
  strip_start(start, out);
}

void StreamDecoder::release_held(std::string& out) {
  const std::size_t start = out.size();
  if (!append_characters(fallback_run_, partial_, out) || !partial_.empty()) {
    // One flaw spoils every byte of a fallback run. A cut-off character outside one counts once.
    out.resize(start);
    const std::size_t count = std::max<std::size_t>(fallback_run_.size(), 1);
    for (std::size_t i = 0; i < count; ++i) out += kReplacementCharacter;
  }
  fallback_run_.clear();
  partial_.clear();
}

void StreamDecoder::strip_start(std::size_t start, std::string& out) {
  const std::string& character = pipeline_->decoder.strip_character;
  while (strips_left_ > 0 && out.size() > start) {
    if (std::string_view(out).substr(start).starts_with(character)) {
      out.erase(start, character.size());
      --strips_left_;
    } else {
      strips_left_ = 0;
    }
  }
}

}  // namespace baton::tokenizer
