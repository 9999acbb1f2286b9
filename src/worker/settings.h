#pragma once

#include <vector>

#include "baton/generation/model_config.h"
#include "baton/tokenizer/tokenizer.h"
#include "baton/worker/worker.h"

namespace baton::worker {

// A model folder's files, apart from the weights. Empty for a GGUF file, and with no model.
struct ModelText {
  generation::ModelConfig config;
  std::optional<tokenizer::Tokenizer> tokenizer;

  // Throws a Failure.
  static ModelText load(const std::filesystem::path& model);
};

struct ModelFacts {
  std::size_t vocab_size = 0;
  std::size_t context_tokens = 0;
  std::vector<TokenId> eos_ids;
};

// The options with every default filled in. Sizes are for one rank.
struct Settings {
  Settings(const Options& options, ModelFacts facts);

  // SGLang's limit, which is exclusive: a prompt must leave a little room in context and pool.
  std::size_t max_input_length() const { return std::min(context_tokens, capacity_tokens()) - 6; }
  std::size_t capacity_tokens() const { return page_count * page_tokens; }
  std::size_t pages_for(std::size_t tokens) const {
    return (tokens + page_tokens - 1) / page_tokens;
  }

  ModelFacts model;
  std::string kv_type;
  Role role;
  bool prefix_cache;
  bool deterministic;
  bool half_precision_cache;
  std::size_t attention_tp_size;
  std::size_t page_tokens;
  std::size_t page_count;
  std::size_t context_tokens;
  std::size_t chunk_tokens;
  std::size_t max_running;
  std::size_t threads;
};

}  // namespace baton::worker
