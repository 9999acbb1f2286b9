#include <numeric>

#include "baton/api/pooling.h"
#include "baton/base/json_writer.h"

namespace baton::api {
namespace {

void write_embeddings(JsonWriter& json, std::span<const std::string> embeddings) {
  json.field("object", "list").key("data").begin_array();
  for (std::size_t index = 0; const std::string& embedding : embeddings) {
    json.begin_object().field("object", "embedding").field("index", index++);
    json.key("embedding").raw(embedding).end_object();
  }
  json.end_array();
}

// The best first, and equals in the request's order.
void write_rerank_results(JsonWriter& json, const PoolingTerms& terms,
                          std::span<const std::string> scores) {
  std::vector<std::pair<double, std::size_t>> ranked;
  for (const std::string& score : scores)
    ranked.emplace_back(-parse_whole<double>(score).value_or(0), ranked.size());
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), terms.top_n));

  json.key("results").begin_array();
  for (const auto& [negated, index] : ranked) {
    json.begin_object().field("index", index).key("relevance_score").raw(scores[index]);
    if (!terms.documents.empty()) json.key("document").raw(terms.documents[index]);
    json.end_object();
  }
  json.end_array();
}

}  // namespace

std::string write_pooling_reply(const PoolingTerms& terms, std::string_view request_id,
                                std::span<const std::string> results, std::size_t tokens) {
  constexpr std::size_t kBytesAroundEach = 64;
  std::string body;
  body.reserve(std::transform_reduce(results.begin(), results.end(), std::size_t{512}, std::plus(),
                                     [](auto& each) { return each.size() + kBytesAroundEach; }));
  JsonWriter json(body);
  json.begin_object().field("id", request_id).field("model", terms.model);
  if (terms.task == generation::Task::embed) {
    write_embeddings(json, results);
  } else {
    write_rerank_results(json, terms, results);
    // Cohere's place for the usage.
    json.key("meta").raw(fmt::format(R"({{"tokens":{{"input_tokens":{}}}}})", tokens));
  }
  json.key("usage").begin_object().field("prompt_tokens", tokens).field("total_tokens", tokens);
  json.end_object().end_object();
  return body;
}

}  // namespace baton::api
