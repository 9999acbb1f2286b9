// Lines: a traceparent, a collector's URL, the value of the other variables, and a collector's
// answer.

#include "baton/base/json.h"
#include "baton/otlp/settings.h"

#include "fuzzer.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  using namespace otlp;
  const auto context = TraceContext::parse(take_part(input, "\n"));
  require(!context || TraceContext::parse(context->to_header()) == context,
          "a traceparent is written as it is read");

  const std::string_view url = take_part(input, "\n");
  const std::string_view value = take_part(input, "\n");
  const Setup setup = read_setup(std::nullopt, [&](const std::string& name) -> std::string {
    if (name.ends_with("ENDPOINT")) return std::string(url);
    const bool is_left_unset =
        name.ends_with("EXPORTER") || name.ends_with("PROTOCOL") || name.ends_with("CERTIFICATE");
    return std::string(is_left_unset ? "" : value);
  });
  if (setup.settings) {
    std::string head = setup.settings->endpoint.path;
    for (const auto& [name, text] : setup.settings->headers) head += name + text;
    require(head.find_first_of("\r\n") == std::string::npos,
            "no variable adds a line to a request");
  }

  for (const Encoding encoding : {Encoding::json, Encoding::protobuf})
    count_rejected(encoding, input);
  const auto encoder = Encoder::make(Encoding::json, {}, {});
  encoder->add({.state = input, .name = input, .attributes = {{input, input}}, .error = input});
  require(JsonParser().parse(encoder->finish()).has_value(), "any text gives valid JSON");
}

}  // namespace baton::fuzz
