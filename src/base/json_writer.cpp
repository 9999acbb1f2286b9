#include "baton/base/json_writer.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include <fmt/format.h>
#include <utf8proc.h>

#include "baton/base/budget.h"

namespace baton {
namespace {

bool is_plain_ascii(char byte) {
  const auto value = static_cast<unsigned char>(byte);
  return value >= 0x20 && value < 0x80 && byte != '"' && byte != '\\';
}

// Appends the character that `text` starts with, and returns its length in `text`.
std::size_t append_special(std::string& out, std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &code);
  if (length < 0) {
    out += "\ufffd";
    return 1;
  }
  if (code == '"' || code == '\\') {
    out.append({'\\', text[0]});
  } else if (code == '\n') {
    out += "\\n";
  } else if (code < 0x20 || code == 0x85 || code == 0x2028 || code == 0x2029) {
    // The last three end a line for some readers of event streams.
    out += fmt::format("\\u{:04x}", code);
  } else {
    out += text.substr(0, length);
  }
  return length;
}

constexpr std::size_t kMaxIdBytes = 12;

// The digits of each number under 1,000, with the first in the lowest byte. A table of whole ids
// would not stay in the CPU's cache.
constexpr auto kThreeDigits = [] {
  std::array<std::uint32_t, 1000> table{};
  for (std::uint32_t number = 0; number < table.size(); ++number)
    table[number] = number / 100 | number / 10 % 10 << 8 | number % 10 << 16;
  return table;
}();

// With a comma after it. Ids vary in length at random, so this does not branch on that.
char* write_id(char* out, TokenId id) {
  static_assert(std::endian::native == std::endian::little);
  const auto number = static_cast<std::uint32_t>(id);
  if (number >= 1'000'000) [[unlikely]]
    return fmt::format_to(out, "{},", id);
  const std::uint64_t digits =
      kThreeDigits[number / 1000] | std::uint64_t{kThreeDigits[number % 1000]} << 24;
  const int zero_bits = std::countr_zero(digits | std::uint64_t{1} << 40) & ~7;
  constexpr std::uint64_t kZerosAndComma = 0x2c'30'30'30'30'30'30;
  const std::uint64_t text = (digits | kZerosAndComma) >> zero_bits;
  std::memcpy(out, &text, sizeof text);
  return out + 7 - zero_bits / 8;
}

}  // namespace

void append_json_string(std::string& out, std::string_view text) {
  Budget::charge_copy(text.size());
  out += '"';
  while (!text.empty()) {
    std::size_t plain = 0;
    while (plain < text.size() && is_plain_ascii(text[plain])) ++plain;
    out += text.substr(0, plain);
    text.remove_prefix(plain);
    if (!text.empty()) text.remove_prefix(append_special(out, text));
  }
  out += '"';
}

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  out_ += ':';
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::value(std::string_view text) {
  separate();
  append_json_string(out_, text);
  return *this;
}

JsonWriter& JsonWriter::value(double number) {
  return std::isfinite(number) ? raw(fmt::format("{}", number)) : null();
}

JsonWriter& JsonWriter::value(std::span<const TokenId> ids) {
  // Whole prompts pass through here, in batches that stay in the CPU's cache.
  constexpr std::size_t kBatch = 512;
  std::array<char, kBatch * kMaxIdBytes> buffer;
  Budget::charge_copy(ids.size() * 5);
  begin_array();
  out_.reserve(out_.size() + ids.size() * 7);
  for (std::size_t first = 0; first < ids.size(); first += kBatch) {
    char* next = buffer.data();
    for (const TokenId id : ids.subspan(first, std::min(kBatch, ids.size() - first)))
      next = write_id(next, id);
    out_.append(buffer.data(), next);
  }
  if (!ids.empty()) out_.pop_back();
  return end_array();
}

JsonWriter& JsonWriter::raw(std::string_view json) {
  Budget::charge_copy(json.size());
  separate();
  out_ += json;
  return *this;
}

JsonWriter& JsonWriter::open(char bracket) {
  separate();
  out_ += bracket;
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::close(char bracket) {
  out_ += bracket;
  needs_comma_ = true;
  return *this;
}

void JsonWriter::separate() {
  if (needs_comma_) out_ += ',';
  needs_comma_ = true;
}

}  // namespace baton
