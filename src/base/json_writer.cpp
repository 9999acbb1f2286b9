#include "baton/base/json_writer.h"

#include <charconv>
#include <cmath>

#include <fmt/core.h>
#include <utf8proc.h>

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

}  // namespace

void append_json_string(std::string& out, std::string_view text) {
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
  // Prompts pass through here, so the digits go straight into the string.
  constexpr std::size_t kMaxIdBytes = 12;
  begin_array();
  const std::size_t start = out_.size();
  out_.resize_and_overwrite(start + ids.size() * kMaxIdBytes, [&](char* data, std::size_t) {
    char* next = data + start;
    for (const TokenId id : ids) {
      if (next != data + start) *next++ = ',';
      next = std::to_chars(next, next + kMaxIdBytes - 1, id).ptr;
    }
    return next - data;
  });
  return end_array();
}

JsonWriter& JsonWriter::raw(std::string_view json) {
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
