#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace baton::tokenizer {

// Byte-level vocabularies spell each byte as one printable character: a space is "Ġ".
std::string spell_bytes(std::string_view bytes);

// The reverse, or nothing if `spelling` has a character outside that alphabet.
std::optional<std::string> spelled_bytes(std::string_view spelling);

// The byte that a byte-fallback token such as "<0x0A>" stands for.
std::optional<char> fallback_byte(std::string_view token);

}  // namespace baton::tokenizer
