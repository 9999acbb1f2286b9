#include "string_operations.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "operators.h"
#include "printing.h"
#include "text.h"

namespace baton::jinja {
namespace {

using ChooseCase = Case (*)(std::string_view before, char32_t code);

Value change_case(const Value& string, ChooseCase choose) {
  const std::string_view text = string.text();
  const auto rewrite = [&](Character character) {
    const std::string_view before(text.begin(), character.bytes.begin());
    const std::string_view after = text.substr(before.size() + character.bytes.size());
    return to_case(choose(before, character.code), before, character, after);
  };
  Text changed;
  changed.append_rewritten(string, [](unsigned char) { return false; }, rewrite);
  return Value(std::move(changed)).with_markup(string.is_markup());
}

bool has_character(std::string_view text, bool (*matches)(char32_t)) {
  while (!text.empty()) {
    if (matches(take_character(text).code)) return true;
  }
  return false;
}

struct Cut {
  std::string_view before;
  std::string_view after;
};

// The text on both sides of the nearest separator, or of the nearest white space for None.
std::optional<Cut> find_cut(std::string_view text, const Value& separator, Side from) {
  const auto around = [&](std::size_t at, std::size_t size) {
    return Cut{text.substr(0, at), text.substr(at + size)};
  };
  if (separator.is_string()) {
    const std::size_t at = find_from(from, text, separator.text());
    return at == kNotFound ? std::nullopt : std::optional(around(at, separator.text().size()));
  }
  for (std::string_view rest = text; !rest.empty();) {
    const auto [code, bytes] =
        from == Side::left ? take_character(rest) : take_last_character(rest);
    if (is_space(code)) return around(bytes.data() - text.data(), bytes.size());
  }
  return std::nullopt;
}

// Templates look for markers, whose first byte is rare, and memchr finds that soonest. Where it is
// not rare, memmem takes over, which takes linear time on any input.
std::size_t search(std::string_view text, std::string_view needle) {
  constexpr std::size_t kBytesPerTry = 64;
  if (needle.empty()) return 0;
  std::size_t at = 0;
  for (std::size_t paid = 0; paid <= at + 4 * kBytesPerTry; paid += kBytesPerTry + needle.size()) {
    at = text.find(needle[0], at);
    if (at == kNotFound || text.substr(at).starts_with(needle)) return at;
    ++at;
  }
  const void* found = memmem(text.data() + at, text.size() - at, needle.data(), needle.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : kNotFound;
}

}  // namespace

std::size_t find_first(std::string_view text, std::string_view needle) {
  const std::size_t at = search(text, needle);
  Budget::spend_on_bytes(at != kNotFound ? at + needle.size() : text.size());
  return at;
}

std::size_t find_from(Side side, std::string_view text, std::string_view needle) {
  if (side == Side::left) return find_first(text, needle);
  for (std::size_t end = text.size() + 1; end-- > needle.size();) {
    Budget::spend_on_bytes(needle.size());
    if (text.substr(0, end).ends_with(needle)) return end - needle.size();
  }
  return kNotFound;
}

Value strip(const Value& string, const Value& characters, Side side) {
  if (!characters.is(Kind::none) && !characters.is_string()) {
    throw_invalid("cannot strip {} from str", characters.type_name());
  }
  const auto is_stripped = [&](Character character) {
    if (characters.is(Kind::none)) return is_space(character.code);
    return find_first(characters.text(), character.bytes) != kNotFound;
  };
  std::string_view text = string.text();
  while (side != Side::right && !text.empty() && is_stripped(first_character(text))) {
    take_character(text);
  }
  while (side != Side::left && !text.empty() && is_stripped(last_character(text))) {
    take_last_character(text);
  }
  return string.substring(text);
}

Value replace(const Value& string, const Value& old, const Value& replacement, std::int64_t count) {
  Text result;
  std::string_view rest = string.text();
  for (std::int64_t done = 0; done != count; ++done) {
    std::size_t at = find_first(rest, old.text());
    if (old.text().empty() && done > 0) {
      // An empty string is found between any two characters.
      at = rest.empty() ? kNotFound : first_character(rest).bytes.size();
    }
    if (at == kNotFound && done == 0) return string;
    if (at == kNotFound) break;
    result.append(string, rest.substr(0, at));
    result.append(replacement);
    rest.remove_prefix(at + old.text().size());
  }
  result.append(string, rest);
  return Value(std::move(result)).with_markup(string.is_markup());
}

List split(const Value& string, const Value& separator, std::int64_t max_cuts, Side from) {
  const bool at_space = separator.is(Kind::none);
  if (!at_space && (!separator.is_string() || separator.text().empty())) {
    throw_invalid("a separator must be a string that is not empty");
  }
  List pieces;
  for (std::string_view rest = string.text();;) {
    if (at_space) {
      rest = from == Side::left ? without_leading_space(rest) : without_trailing_space(rest);
      if (rest.empty()) break;
    }
    const auto cut =
        std::ssize(pieces) == max_cuts ? std::nullopt : find_cut(rest, separator, from);
    if (!cut) {
      pieces.add(string.substring(rest));
      break;
    }
    pieces.add(string.substring(from == Side::left ? cut->before : cut->after));
    rest = from == Side::left ? cut->after : cut->before;
  }
  if (from == Side::right) pieces.reverse();
  return pieces;
}

List split_lines(const Value& string) {
  List lines;
  std::string_view line = string.text();
  for (std::string_view rest = line; !rest.empty();) {
    const char32_t code = take_character(rest).code;
    const bool starts_crlf = code == '\r' && rest.starts_with('\n');
    if (rest.empty() || (is_line_break(code) && !starts_crlf)) {
      lines.add(string.substring(line.substr(0, line.size() - rest.size())));
      line = rest;
    }
  }
  return lines;
}

std::string_view without_line_break(std::string_view line) {
  while (!line.empty() && is_line_break(last_character(line).code)) take_last_character(line);
  return line;
}

Value join(std::span<const Value> items, const Value& separator) {
  Text joined;
  for (const Value& item : items) {
    if (&item != items.data()) joined.append(separator);
    print(joined, item);
  }
  return Value(std::move(joined));
}

Value pad(const Value& string, std::int64_t width, const Value& fill, Side side) {
  if (count_characters(fill.text()) != 1) throw_invalid("the fill must be one character");
  const auto size = static_cast<std::int64_t>(count_characters(string.text()));
  if (width <= size) return string;
  const std::int64_t margin = width - size;
  std::int64_t left = side == Side::left ? margin : 0;
  // Python's center gives an odd character to the left when the width is odd too.
  if (side == Side::both) left = margin / 2 + (margin & width & 1);
  Text padded;
  padded.append_repeated(fill, left);
  padded.append(string);
  padded.append_repeated(fill, margin - left);
  return Value(std::move(padded)).with_markup(string.is_markup());
}

Value indentation(const Value& width) {
  return width.is_string() ? width : multiply(Value::string(" "), width);
}

Value to_lower(const Value& string) {
  // Templates lower the case of every role, and sorting that of every key.
  Budget::spend_on_bytes(string.text().size());
  const auto may_change = [](unsigned char byte) {
    return byte >= 0x80 || (byte >= 'A' && byte <= 'Z');
  };
  if (std::ranges::none_of(string.text(), may_change)) return string;
  return change_case(string, [](std::string_view, char32_t) { return Case::lower; });
}

Value to_upper(const Value& string) {
  return change_case(string, [](std::string_view, char32_t) { return Case::upper; });
}

Value to_folded(const Value& string) {
  return change_case(string, [](std::string_view, char32_t) { return Case::folded; });
}

Value swap_case(const Value& string) {
  return change_case(string, [](std::string_view, char32_t code) {
    return is_lower(code) ? Case::upper : Case::lower;
  });
}

Value capitalize(const Value& string) {
  return change_case(string, [](std::string_view before, char32_t) {
    return before.empty() ? Case::title : Case::lower;
  });
}

Value python_title(const Value& string) {
  return change_case(string, [](std::string_view before, char32_t) {
    return ends_with_cased(before) ? Case::lower : Case::title;
  });
}

Value jinja_title(const Value& string) {
  return change_case(string, [](std::string_view before, char32_t) {
    const bool starts_word = before.empty() || std::string_view("-({[<").contains(before.back()) ||
                             is_space(last_character(before).code);
    return starts_word ? Case::upper : Case::lower;
  });
}

bool is_all_lower(std::string_view text) {
  return has_character(text, is_lower) && !has_character(text, is_upper);
}

bool is_all_upper(std::string_view text) {
  return has_character(text, is_upper) && !has_character(text, is_lower);
}

Value escape_html(const Value& string) {
  if (string.is_markup()) return string;
  const auto keeps = [](unsigned char byte) {
    return byte != '&' && byte != '<' && byte != '>' && byte != '"' && byte != '\'';
  };
  const auto entity = [](Character character) -> std::string_view {
    if (character.code == '&') return "&amp;";
    if (character.code == '<') return "&lt;";
    if (character.code == '>') return "&gt;";
    return character.code == '"' ? "&#34;" : "&#39;";
  };
  Text escaped;
  escaped.append_rewritten(string, keeps, entity);
  return Value(std::move(escaped)).with_markup(true);
}

}  // namespace baton::jinja
