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

std::string host_of(Json endpoint) {
  if (!port_of(endpoint)) return "";
  std::string_view host = endpoint.string()->substr(std::string_view("tcp://").size());
  host = host.substr(0, host.rfind(':'));
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.starts_with("::ffff:") && host.contains('.')) host = host.substr(host.rfind(':') + 1);
  constexpr auto kOwn =
      std::to_array<std::string_view>({"*", "0.0.0.0", "::", "::1", "127.0.0.1", "localhost"});
  // ZeroMQ also binds to an interface by its name, such as eth0.
  const bool is_address = host.contains('.') || host.contains(':');
  return is_address && std::ranges::count(kOwn, host) == 0 ? std::string(host) : "";
}

std::string_view sample_request() {
  static const std::string body = fmt::format(R"({{"prompt":"{}"}})", kVocabularySample);
  return body;
}

std::vector<TokenId> read_sample_ids(const Answers& answers, std::string_view path) {
  JsonParser parser;
  std::vector<TokenId> ids;
  for (const Json& token : parse_answer(parser, answers, path)["tokens"].items()) {
    const auto id = token.unsigned_integer();
    if (!id || *id > INT32_MAX) return {};
    ids.push_back(static_cast<TokenId>(*id));
  }
  return ids;
}

void read_model_type(Json config, ReportedModel& model) {
  model.type = config["model_type"].string().value_or("");
  for (const Json& name : config["architectures"].items()) {
    if (name.string()) model.architectures.emplace_back(*name.string());
  }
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

void fit_to_task(generation::Task task, WorkerFacts& facts) {
  // A decoder can also rank, by the odds of its answering "yes".
  if (task != generation::Task::rerank && facts.generates == (task == generation::Task::embed)) {
    throw_invalid("{}", *facts.generates
                            ? "it gives no embeddings; start it with --is-embedding"
                            : "it gives only embeddings; set the model's task to embed or rerank");
  }
  if (task == generation::Task::generate) return;
  if (!facts.has_prefix_cache) facts.lacks.erase(Feature::pooling_salt);
  // No engine's pooling routes take a rank.
  facts.pinnable = facts.has_prefix_cache = facts.takes_handoffs = false;
  facts.fetch_endpoints.clear();
  facts.warnings.clear();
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

  for (std::size_t rank = 0; FetchEndpoint & endpoint : facts.fetch_endpoints) {
    const std::string_view host = claims.host_of(rank++, facts.ranks);
    if (endpoint.host.empty()) endpoint.host = host;
  }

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
