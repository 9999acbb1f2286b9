#include "facts.h"

#include <algorithm>
#include <charconv>

namespace baton::engines {

Json parse_answer(JsonParser& parser, const Answers& answers, std::string_view path) {
  const auto answer = answers.find(path);
  if (answer == answers.end() || answer->second.status != 200) return {};
  return parser.parse(answer->second.body).value_or(Json());
}

bool is_before(std::string_view version, std::array<int, 3> release) {
  std::array<int, 3> numbers{};
  const char* next = version.begin();
  for (int& number : numbers) {
    next = std::from_chars(next, version.end(), number).ptr;
    if (next == version.end() || *next != '.') break;
    ++next;
  }
  // A build from source with no tags calls itself 0.0.0 or 0.1.dev.
  return numbers > std::array{0, 1, 0} && numbers < release;
}

std::optional<std::uint16_t> port_of(Json endpoint) {
  const std::string_view text = endpoint.string().value_or("");
  if (!text.starts_with("tcp://")) return std::nullopt;
  std::uint16_t port = 0;
  std::from_chars(text.begin() + text.rfind(':') + 1, text.end(), port);
  return port != 0 ? std::optional(port) : std::nullopt;
}

std::vector<LoraAdapter> read_listed_adapters(std::string_view body) {
  JsonParser parser;
  std::vector<LoraAdapter> adapters;
  for (const Json& card : parser.parse(body).value_or(Json())["data"].items()) {
    const auto name = card["id"].string();
    if (name && card["parent"].is_set()) adapters.push_back({.name = std::string(*name)});
  }
  return adapters;
}

void read_model_list(const Answers& answers, WorkerFacts& facts) {
  JsonParser parser;
  const std::vector<Json> cards = parse_answer(parser, answers, kModelsPath)["data"].items();
  const auto base = std::ranges::find_if(cards, [](Json card) { return !card["parent"].is_set(); });
  if (base == cards.end()) return;
  const JsonFields card(*base);
  facts.model_name = card.required_string("id");
  facts.context_tokens = card.integer("max_model_len", 2);
  facts.adapters = read_listed_adapters(answers.at(kModelsPath).body);
}

void apply_claims(const WorkerClaims& claims, WorkerFacts& facts) {
  if (claims.context_tokens) {
    facts.context_tokens =
        std::min(*claims.context_tokens, facts.context_tokens.value_or(SIZE_MAX));
  }
  if (claims.capacity_tokens) facts.capacity_tokens = claims.capacity_tokens;
  facts.has_prefix_cache = facts.has_prefix_cache && claims.prefix_cache.value_or(true);
  facts.deterministic = facts.deterministic || claims.deterministic;
  facts.takes_handoffs = facts.takes_handoffs && claims.takes_handoffs.value_or(false);

  using enum routing::Way;
  const auto close = [&](std::string_view advice, bool also_fetch) {
    if (std::exchange(facts.computes_prompts, false)) facts.advice[decode] = advice;
    if (also_fetch && !std::exchange(facts.fetch_endpoints, {}).empty())
      facts.advice[fetch] = advice;
  };
  if (!facts.has_prefix_cache) close("turn its prefix cache on", true);
  // What it computed token by token may differ in its last bits from what a prefill gives.
  if (facts.deterministic && !facts.has_exact_cache)
    close("it is deterministic, and what it computes could differ from a prefill in the last bits",
          facts.role != Role::prefill);
}

}  // namespace baton::engines
