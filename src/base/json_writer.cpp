#include "baton/base/json_writer.h"

#include <cmath>

#include <fmt/format.h>
#include <utf8proc.h>

#include "baton/base/budget.h"

#include "id_text.h"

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
  Budget::charge_copy(ids.size() * 5);
  begin_array();
  append_ids(out_, ids);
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
