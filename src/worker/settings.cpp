#include "settings.h"

#include <algorithm>
#include <thread>

namespace baton::worker {
namespace {

struct Defaults {
  std::size_t context_tokens;
  std::size_t chunk_tokens;
  std::size_t max_running;
};

// llama.cpp takes real memory for every token, and a long chunk would stall the running replies.
constexpr Defaults kLlamaDefaults{8192, 256, 32};
constexpr Defaults kSimDefaults{1 << 20, 4096, 2048};

constexpr std::size_t kMinTokens = 16;

}  // namespace

ModelText ModelText::load(const std::filesystem::path& model) {
  ModelText text;
  if (!std::filesystem::is_directory(model)) return text;
  text.config = value_or_throw(generation::ModelConfig::load(model));
  if (std::filesystem::exists(model / "tokenizer_config.json")) {
    text.tokenizer.emplace(value_or_throw(tokenizer::Tokenizer::load(model)));
  }
  return text;
}

Settings::Settings(const Options& options, ModelFacts facts)
    : model(std::move(facts)),
      role(options.role),
      // As in SGLang, a decode worker receives every prompt whole and keeps none.
      prefix_cache(options.prefix_cache && options.role != Role::decode),
      deterministic(options.deterministic),
      half_precision_cache(options.half_precision_cache),
      page_tokens(options.page_tokens) {
  const bool is_llama = options.engine == EngineKind::llama;
  const Defaults& defaults = is_llama ? kLlamaDefaults : kSimDefaults;
  kv_type = is_llama ? fmt::format("llama.cpp f{}", half_precision_cache ? 16 : 32) : "sim";

  // A reply with no token limit may grow to fill the context, so a worker that decodes needs room
  // for two contexts, or it would run such requests one at a time.
  const std::size_t contexts = role == Role::prefill ? 1 : 2;
  page_count = options.capacity_tokens.value_or(contexts * defaults.context_tokens) / page_tokens;
  context_tokens =
      options.context_tokens.value_or(std::min(model.context_tokens, capacity_tokens() / contexts));
  chunk_tokens = options.chunk_tokens.value_or(defaults.chunk_tokens);
  if (deterministic) chunk_tokens = (chunk_tokens + page_tokens - 1) / page_tokens * page_tokens;
  max_running = options.max_running.value_or(defaults.max_running);
  // Past 8 threads, a small model's steps are spent on synchronizing.
  threads = options.threads.value_or(
      std::clamp<std::size_t>(std::thread::hardware_concurrency() / options.ranks, 1, 8));

  if (std::min(context_tokens, capacity_tokens()) < kMinTokens) {
    throw_invalid(
        "the context ({} tokens) and the whole pages of the capacity ({}) must hold at least {}",
        context_tokens, capacity_tokens(), kMinTokens);
  }
}

}  // namespace baton::worker
