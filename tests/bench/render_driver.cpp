// The baton side of render_speed.py. For each line {"template", "context", "repeats"} on stdin,
// prints {"seconds", "text"}: the CPU time of one rendering, and its result.

#include <iostream>

#include "baton/base/clock.h"
#include "baton/base/json_fields.h"
#include "baton/base/json_writer.h"
#include "baton/jinja/template.h"

#include "cpu_clock.h"

namespace baton::jinja {
namespace {

std::string measure(const JsonFields& request) {
  const Template parsed = value_or_throw(Template::parse(request.required_string("template")));
  Variables variables;
  for (const auto& [name, value] : request["context"].members()) {
    // As in the daemon, the origin of the messages' text is tracked.
    variables.emplace_back(
        name, Value::from_json(value, name == "messages" ? Origin::user : Origin::trusted));
  }

  const std::int64_t repeats = request.integer("repeats", 1).value_or(1);
  const std::tm now = local_time();
  // Untimed, as Jinja2's first rendering is.
  std::string text = value_or_throw(parsed.render(variables, now)).text;
  const double start = bench::cpu_seconds();
  for (std::int64_t i = 0; i < repeats; ++i)
    text = value_or_throw(parsed.render(variables, now)).text;
  const double seconds = (bench::cpu_seconds() - start) / static_cast<double>(repeats);

  std::string reply;
  JsonWriter(reply).begin_object().field("seconds", seconds).field("text", text).end_object();
  return reply;
}

}  // namespace
}  // namespace baton::jinja

int main() {
  const auto result = baton::catching([] {
    baton::JsonParser parser;
    for (std::string line; std::getline(std::cin, line);) {
      const baton::JsonFields request(baton::value_or_throw(parser.parse(line)));
      std::cout << baton::jinja::measure(request) << '\n' << std::flush;
    }
  });
  if (!result) std::cerr << result.error().message << '\n';
  return result ? 0 : 1;
}
