#include <array>
#include <cmath>
#include <optional>

#include "access.h"
#include "builtins.h"
#include "containers.h"
#include "operators.h"
#include "printing.h"
#include "string_operations.h"
#include "text.h"

namespace baton::jinja {
namespace {

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Value> indent;
  Value item_separator;
  Value key_separator;
};

// How a byte is written in a string. The size is 0 if its character is written as \uXXXX.
struct Spelling {
  std::array<char, 2> bytes{};
  std::uint16_t size = 0;
};
using Spellings = std::array<Spelling, 256>;

constexpr Spellings spellings_up_to(unsigned char highest_kept) {
  constexpr std::string_view kPlain = "\"\\\b\f\n\r\t";
  constexpr std::string_view kEscaped = "\"\\bfnrt";
  Spellings table{};
  for (int byte = ' '; byte <= highest_kept; ++byte) table[byte] = {{static_cast<char>(byte)}, 1};
  for (std::size_t at = 0; at < kPlain.size(); ++at)
    table[static_cast<unsigned char>(kPlain[at])] = {{'\\', kEscaped[at]}, 2};
  return table;
}

constexpr Spellings kAsciiSpellings = spellings_up_to('~');
constexpr Spellings kUnicodeSpellings = spellings_up_to(0xff);

std::string unicode_escape(Character character) {
  const auto code = static_cast<std::uint32_t>(character.code);
  if (code <= 0xffff) return fmt::format("\\u{:04x}", code);
  const std::uint32_t offset = code - 0x10000;
  return fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + (offset >> 10), 0xdc00 + (offset & 0x3ff));
}

// With no branch, it compiles to vector instructions.
bool needs_no_escape(std::string_view text) {
  unsigned char found = 0;
  for (const unsigned char byte : text)
    found |= static_cast<unsigned char>(byte < ' ' || byte > '~' || byte == '"' || byte == '\\');
  return found == 0;
}

// A call's arguments are often code, which has an escape in each line. With a table, those cost no
// mispredicted branch and no call of `out`.
void append_escaped(Text& out, Run run, const Spellings& spellings) {
  if (needs_no_escape(run.bytes)) return out.append(run.bytes, run.origin);
  constexpr std::size_t kBatchBytes = 128;
  std::array<char, 2 * kBatchBytes> batch{};
  for (std::string_view rest = run.bytes; !rest.empty();) {
    const std::size_t most = std::min(rest.size(), kBatchBytes);
    std::size_t taken = 0;
    std::size_t written = 0;
    for (; taken < most; ++taken) {
      const Spelling spelling = spellings[static_cast<unsigned char>(rest[taken])];
      if (spelling.size == 0) break;
      std::ranges::copy(spelling.bytes, &batch[written]);
      written += spelling.size;
    }
    out.append({batch.data(), written}, run.origin);
    rest.remove_prefix(taken);
    if (taken < most) out.append(unicode_escape(take_character(rest)), run.origin);
  }
}

// Unlike base's JsonWriter, this keeps origins, and spaces and escapes exactly as Python does.
class JsonPrinter {
 public:
  JsonPrinter(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    if (value.is_string()) return write_string(value);
    if (value.is_list_or_tuple()) return write_list(value.items());
    if (value.is(Kind::dict)) return write_dict(value.as_dict());
    write_scalar(value);
  }

 private:
  void write_scalar(const Value& value) {
    if (value.is(Kind::none)) return out_.append("null");
    if (value.is(Kind::boolean)) return out_.append(is_true(value) ? "true" : "false");
    require_defined(value);
    if (!value.is_number()) throw_invalid("{} cannot be written as JSON", value.type_name());
    const double number = value.as_real();
    if (std::isnan(number)) return out_.append("NaN");
    if (std::isinf(number)) return out_.append(number < 0 ? "-Infinity" : "Infinity");
    print(out_, value);
  }

  void write_string(const Value& string) {
    out_.append("\"");
    for (std::string_view rest = string.text(); !rest.empty();) {
      const Run run = string.whole_text().first_run(rest);
      append_escaped(out_, run, style_.ensure_ascii ? kAsciiSpellings : kUnicodeSpellings);
      rest.remove_prefix(run.bytes.size());
    }
    out_.append("\"");
  }

  void write_key(const Value& key) {
    if (key.is_string()) return write_string(key);
    out_.append("\"");
    write_scalar(key);
    out_.append("\"");
  }

  void write_list(std::span<const Value> items) {
    write_container("[", items, "]", [&](const Value& item) { write(item); });
  }

  void write_dict(const Dict& dict) {
    const auto write_entry = [&](const Dict::Entry& entry) {
      write_key(entry.key);
      out_.append(style_.key_separator);
      write(entry.value);
    };
    if (!style_.sort_keys) return write_container("{", dict.entries(), "}", write_entry);
    write_container("{", sorted_positions(view_of(dict, Kind::dict_keys).items(), false), "}",
                    [&](std::size_t position) { write_entry(dict.entries()[position]); });
  }

  template <class Elements, class WriteElement>
  void write_container(std::string_view open, const Elements& elements, std::string_view close,
                       WriteElement write_element) {
    out_.append(open);
    ++level_;
    for (const auto& element : elements) {
      if (&element != elements.data()) out_.append(style_.item_separator);
      start_line();
      write_element(element);
    }
    --level_;
    if (!elements.empty()) start_line();
    out_.append(close);
  }

  void start_line() {
    if (!style_.indent) return;
    out_.append("\n");
    out_.append_repeated(*style_.indent, level_);
  }

  Text& out_;
  const JsonStyle& style_;
  std::size_t level_ = 0;
};

}  // namespace

Value tojson(const Value& subject, const Arguments& arguments) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style{.ensure_ascii = ensure_ascii.flag(), .sort_keys = sort_keys.flag()};
  if (indent.is_set()) style.indent = indentation(indent.value());
  if (separators.is_set()) {
    const Items items(separators.value());
    const Arguments pair{.positional = {items.span().begin(), items.span().end()}};
    const auto [item_separator, key_separator] = pair.bind("item_separator", "key_separator");
    style.item_separator = item_separator.string();
    style.key_separator = key_separator.string();
  } else {
    style.item_separator = Value::view(style.indent ? "," : ", ");
    style.key_separator = Value::view(": ");
  }
  Text text;
  // A tool or a call is seldom shorter, and would outgrow its memory several times.
  constexpr std::size_t kUsualDictBytes = 512;
  if (subject.is(Kind::dict)) text.reserve(kUsualDictBytes);
  JsonPrinter(text, style).write(subject);
  return Value(std::move(text));
}

}  // namespace baton::jinja
