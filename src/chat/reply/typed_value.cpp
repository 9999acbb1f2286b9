#include "reply/typed_value.h"

#include "baton/base/json_writer.h"
#include "baton/base/text.h"

namespace baton::chat {
namespace {

using Type = Json::Type;

// No number or literal is longer.
constexpr std::size_t kMaxScalarBytes = 64;

void append_escaped(std::string_view text, std::string& out) {
  std::string quoted;
  append_json_string(quoted, text);
  out.append(quoted, 1, quoted.size() - 2);
}

}  // namespace

void TypedValue::add(std::string_view text, std::string& out) {
  held_ += text;
  if (way_ == Way::undecided) {
    way_ = choose_way();
    if (way_ == Way::string) out += '"';
  }
  if (way_ == Way::string) append_escaped(std::exchange(held_, {}), out);
  if (way_ == Way::json) literal_.add(std::exchange(held_, {}), out);
}

void TypedValue::finish(bool cut_short, std::string& out) {
  if (way_ == Way::undecided || way_ == Way::held) {
    if (const auto json = as_allowed_json()) {
      out += *json;
      return;
    }
    way_ = Way::string;
    append_escaped(held_, out += '"');
  }
  if (way_ == Way::string && !cut_short) out += '"';
}

// Only the first bytes count, so that the choice is the same whenever it is made.
TypedValue::Way TypedValue::choose_way() const {
  if (allowed_ == kStringType) return Way::string;
  if (held_.size() <= kMaxScalarBytes) return Way::undecided;
  const std::string_view start = trimmed(std::string_view(held_).substr(0, kMaxScalarBytes));
  const JsonTypes likely = start.starts_with('{')   ? bit_of(Type::object)
                           : start.starts_with('[') ? bit_of(Type::array)
                                                    : 0;
  if ((allowed_ & likely) == 0) return Way::string;
  return (allowed_ & kStringType) != 0 ? Way::held : Way::json;
}

std::optional<std::string> TypedValue::as_allowed_json() const {
  std::string text;
  PythonLiteral().add(trimmed(held_), text);
  JsonParser parser;
  const Json value = parser.parse(text).value_or(Json());
  if (value.type() == Type::missing || value.string() || (allowed_ & bit_of(value.type())) == 0) {
    return std::nullopt;
  }
  return text;
}

}  // namespace baton::chat
