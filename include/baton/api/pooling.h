#pragma once

#include "baton/api/request.h"
#include "baton/generation/outcome.h"
#include "baton/generation/task.h"

// Requests for embeddings and for reranking, and their replies.
namespace baton::api {

inline constexpr std::size_t kMaxPoolingInputs = 2048;

struct PoolingInput {
  std::string json;        // its text or its ids, as an engine is sent them
  std::size_t tokens = 0;  // with the query's. An engine may add a few, or a template.
  // If we cannot run the tokenizer, `tokens` is a guess, and this is a bound.
  std::size_t most_tokens = 0;
};

// How a request wants its reply.
struct PoolingTerms {
  // "input[3]", or "input" if that is no list.
  std::string field_of(std::size_t input) const;

  generation::Task task = generation::Task::embed;
  std::string model;  // as the client gave it
  bool is_list = true;
  std::size_t top_n = SIZE_MAX;
  std::vector<std::string> documents;  // as JSON, if the reply repeats them
};

struct PoolingRequest {
  PoolingTerms terms;
  generation::PoolingOptions options;
  std::vector<PoolingInput> inputs;
  std::string cache_salt;
  std::int64_t priority = 0;
};

// Reads and tokenizes, or throws a Failure that names the field. `client_tokenizer` is null, or
// turns ids that are not the model's own back into text.
PoolingRequest read_pooling_request(generation::Task task, const JsonFields& body,
                                    const chat::Model& model,
                                    const tokenizer::Tokenizer* client_tokenizer);

// `results` has a JSON value for each input.
std::string write_pooling_reply(const PoolingTerms& terms, std::string_view request_id,
                                std::span<const std::string> results, std::size_t tokens);

}  // namespace baton::api
