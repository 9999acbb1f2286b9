#include "json_text.h"

#include <array>
#include <charconv>

#include "baton/base/budget.h"
#include "baton/jinja/template.h"

namespace baton::chat {
namespace {

std::string dump(jinja::Value value) {
  static const jinja::Template to_json =
      value_or_throw(jinja::Template::parse("{{ value|tojson }}"));
  Budget::spend(32);
  return value_or_throw(to_json.render({{"value", std::move(value)}}, {})).text;
}

// The shortest digits, written in full from 1e-5 to just under 1e16.
std::string serde_real(double number) {
  std::array<char, 64> buffer{};
  const auto write = [&](std::chars_format format) {
    return std::string(buffer.begin(),
                       std::to_chars(buffer.begin(), buffer.end(), number, format).ptr);
  };
  const std::string scientific = write(std::chars_format::scientific);
  const std::size_t e = scientific.find('e');
  const int exponent = std::stoi(scientific.substr(e + 1));
  if (exponent < -5 || exponent > 15)
    return fmt::format("{}e{}", scientific.substr(0, e), exponent);
  const std::string fixed = write(std::chars_format::fixed);
  return fixed.contains('.') ? fixed : fixed + ".0";
}

}  // namespace

std::string python_json(Json value) {
  return dump(jinja::Value::from_json(value));
}

std::string python_str(Json value) {
  static const jinja::Template print = value_or_throw(jinja::Template::parse("{{ value }}"));
  if (const auto text = value.string()) return std::string(*text);
  Budget::spend(32);
  return value_or_throw(print.render({{"value", jinja::Value::from_json(value)}}, {})).text;
}

std::string serde_json(Json value) {
  Budget::spend(8);
  if (value.type() == Json::Type::real) return serde_real(*value.number());
  if (!value.is_array() && !value.is_object()) return python_json(value);

  std::string inner;
  for (const Json& item : value.items()) inner += serde_json(item) + ",";
  for (const auto& [key, member] : value.members()) {
    inner += fmt::format("{}:{},", dump(jinja::Value::string(key)), serde_json(member));
  }
  Budget::spend(inner.size() / 8);
  if (!inner.empty()) inner.pop_back();
  return value.is_array() ? "[" + inner + "]" : "{" + inner + "}";
}

Json arguments_object(const ToolCall& call, JsonParser& parser) {
  if (call.arguments.is_object()) return call.arguments;
  const Json parsed = parser.parse(call.arguments_text).value_or(Json());
  return parsed.is_object() ? parsed : Json();
}

}  // namespace baton::chat
