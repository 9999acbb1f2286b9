// A client's request: a digit for the prompt format, one for the route, and the body.

#include "fuzzer.h"
#include "serve_request.h"

namespace baton::fuzz {
namespace {

void require_json(const std::string& text) {
  // A translation may be nested more deeply than its original.
  const auto parsed = JsonParser().parse(text);
  require(parsed || parsed.error().message.contains("deep"), "what we write is JSON");
}

}  // namespace

void consume(std::string_view input) {
  static const auto models = load_own_models();
  const chat::Model& model = *models.at(take_choice(input, models.size()));
  const std::size_t route = take_choice(input, kRoutes);
  const Result<> served = catching([&] { serve_request(route, input, model, require_json); });
  if (served) return;
  require(http_status(served.error().kind) < 500, "a refusal is the client's fault");
  require_json(api::write_error(
      route == kMessagesRoute ? api::Protocol::messages : api::Protocol::chat, served.error()));
}

}  // namespace baton::fuzz
