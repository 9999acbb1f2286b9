#include "printing.h"

#include <cmath>

#include "containers.h"
#include "instance.h"
#include "text.h"

namespace baton::jinja {
namespace {

void print_repr(Text& out, const Value& value);

std::string escape_for_repr(Character character) {
  const auto code = static_cast<std::uint32_t>(character.code);
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (code == '\\' || code == '\'') return {'\\', character.bytes[0]};
  if (is_printable(code)) return std::string(character.bytes);
  if (code <= 0xff) return fmt::format("\\x{:02x}", code);
  return code <= 0xffff ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

void print_quoted(Text& out, const Value& string) {
  const bool single_quotes = !string.text().contains('\'') || string.text().contains('"');
  const auto keeps = [&](unsigned char byte) {
    return byte >= ' ' && byte < 0x7f && byte != '\\' && (byte != '\'' || !single_quotes);
  };
  if (string.is_markup()) out.append("Markup(");
  out.append(single_quotes ? "'" : "\"");
  out.append_rewritten(string, keeps, escape_for_repr);
  out.append(single_quotes ? "'" : "\"");
  if (string.is_markup()) out.append(")");
}

void print_items(Text& out, std::string_view open, const Value& list, std::string_view close) {
  out.append(open);
  for (const Value& item : list.items()) {
    if (&item != list.items().data()) out.append(", ");
    print_repr(out, item);
  }
  out.append(close);
}

void print_dict(Text& out, const Dict& dict) {
  out.append("{");
  for (const Dict::Entry& entry : dict.entries()) {
    if (&entry != dict.entries().data()) out.append(", ");
    print_repr(out, entry.key);
    out.append(": ");
    print_repr(out, entry.value);
  }
  out.append("}");
}

// Python would print most of these with an address, which no prompt can depend on.
void print_opaque(Text& out, const Value& value) {
  out.append("<");
  out.append(value.type_name());
  if (const Dict* contents = value.is(Kind::instance) ? value.as_instance().contents() : nullptr) {
    out.append(" ");
    print_dict(out, *contents);
  }
  out.append(">");
}

void print_repr(Text& out, const Value& value) {
  const DepthGuard guard;  // a namespace can hold itself
  switch (value.kind()) {
    case Kind::undefined:
      return out.append("Undefined");
    case Kind::none:
      return out.append("None");
    case Kind::boolean:
      return out.append(value.as_integer() != 0 ? "True" : "False");
    case Kind::integer:
      return out.append(std::to_string(value.as_integer()));
    case Kind::large_integer:
      return out.append(std::to_string(static_cast<std::uint64_t>(value.as_integer())));
    case Kind::real:
      return out.append(real_to_string(value.as_real()));
    case Kind::string:
      return print_quoted(out, value);
    case Kind::list:
      return print_items(out, "[", value, "]");
    case Kind::tuple:
      return print_items(out, "(", value, value.items().size() == 1 ? ",)" : ")");
    case Kind::dict_keys:
    case Kind::dict_values:
    case Kind::dict_items:
      out.append(value.type_name());
      return print_items(out, "([", value, "])");
    case Kind::dict:
      return print_dict(out, value.as_dict());
    case Kind::generator:
    case Kind::instance:
      return print_opaque(out, value);
  }
}

}  // namespace

void print(Text& out, const Value& value) {
  if (value.is_string()) {
    out.append(value);
  } else if (!value.is(Kind::undefined)) {
    print_repr(out, value);
  }
}

Value to_string(const Value& value) {
  if (value.is_string()) return value;
  return value.is(Kind::undefined) ? Value::string("") : to_repr(value);
}

Value to_repr(const Value& value) {
  Text text;
  print_repr(text, value);
  return Value(std::move(text));
}

std::string real_to_string(double number) {
  if (std::isnan(number)) return "nan";
  // fmt changes to an exponent where Python does.
  return with_fraction(fmt::format("{}", number));
}

std::string with_fraction(std::string digits) {
  if (digits.find_first_not_of("-0123456789") == std::string::npos) digits += ".0";
  return digits;
}

}  // namespace baton::jinja
