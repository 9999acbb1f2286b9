#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "baton/base/json.h"
#include "baton/jinja/template.h"

namespace baton::jinja::test {

// From a time such as 2026-03-05T09:07:02.
inline std::tm parse_time(const std::string& text) {
  std::tm time{};
  strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  return time;
}

inline Variables variables_from(Json object, Origin origin) {
  Variables variables;
  for (const auto& [name, value] : object.members()) {
    variables.emplace_back(name, Value::from_json(value, origin));
  }
  return variables;
}

// Every string in the JSON object is users' text.
inline Variables variables_from(std::string_view json) {
  JsonParser parser;
  return variables_from(value_or_throw(parser.parse(json)), Origin::user);
}

inline Result<Rendered> render(std::string_view source, const Variables& variables = {},
                               const Limits& limits = {}) {
  const auto parsed = Template::parse(source);
  if (!parsed) return std::unexpected(parsed.error());
  return parsed->render(variables, parse_time("2026-03-05T09:07:02"), limits);
}

// The text, or "error: " and the message.
inline std::string outcome(const Result<Rendered>& result) {
  return result ? result->text : "error: " + result.error().message;
}

}  // namespace baton::jinja::test
