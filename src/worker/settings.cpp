#include "settings.h"

#include <algorithm>

#include "baton/base/cores.h"
#include "baton/tokenizer/files.h"

#include "sim_cache.h"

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

// A real model's layout would take terabytes at the sim engine's usual capacity.
constexpr std::size_t kSimDefaultBytes = std::size_t{2} << 30;

std::size_t attention_tp_size_of(const Options& options) {
  if (!options.sim.dp_attention) return options.sim.tp_size;
  if (options.sim.tp_size % options.ranks != 0) {
    throw_invalid("with --dp-attention, --tp-size ({}) must be a multiple of --ranks ({})",
                  options.sim.tp_size, options.ranks);
  }
  return options.sim.tp_size / options.ranks;
}

std::size_t bytes_per_token(std::span<const kv::Layout> shards) {
  std::size_t bytes = 0;
  for (const kv::Layout& shard : shards) bytes += shard.bytes_per_row();
  return bytes;
}

}  // namespace

ModelText ModelText::load(const std::filesystem::path& model) {
  ModelText text;
  if (!std::filesystem::is_directory(model)) return text;
  text.config = value_or_throw(generation::ModelConfig::load(model));
  if (tokenizer::find_tokenizer_file(model)) {
    text.tokenizer.emplace(value_or_throw(tokenizer::Tokenizer::load(model)));
  }
  return text;
}

Settings::Settings(const Options& options, ModelFacts facts)
    : model(std::move(facts)),
      role(options.role),
      prefix_cache(options.prefix_cache),
      deterministic(options.deterministic),
      half_precision_cache(options.half_precision_cache),
      attention_tp_size(attention_tp_size_of(options)),
      page_tokens(options.page_tokens) {
  const bool is_llama = options.engine == EngineKind::llama;
  const Defaults& defaults = is_llama ? kLlamaDefaults : kSimDefaults;
  // A reply with no token limit may grow to fill the context, so a worker that decodes needs room
  // for two contexts, or it would run such requests one at a time.
  const std::size_t contexts = role == Role::prefill ? 1 : 2;
  std::size_t default_capacity = contexts * defaults.context_tokens;
  if (is_llama) {
    kv_type = fmt::format("llama.cpp f{}", half_precision_cache ? 16 : 32);
  } else {
    const std::vector<kv::Layout> shards =
        sim_layouts(options.sim, attention_tp_size, {.page_tokens = 1, .page_count = 1});
    kv_type = fmt::format("sim {}, {} layers", shards.back().format,
                          shards.back().planes.back().layer + 1);
    default_capacity = std::min(default_capacity, kSimDefaultBytes / bytes_per_token(shards));
  }
  page_count = options.capacity_tokens.value_or(default_capacity) / page_tokens;
  context_tokens =
      options.context_tokens.value_or(std::min(model.context_tokens, capacity_tokens() / contexts));
  chunk_tokens = options.chunk_tokens.value_or(defaults.chunk_tokens);
  if (deterministic) chunk_tokens = pages_for(chunk_tokens) * page_tokens;
  max_running = options.max_running.value_or(defaults.max_running);
  // Past 8 threads, a small model's steps are spent on synchronizing.
  threads = options.threads.value_or(std::clamp<std::size_t>(usable_cores() / options.ranks, 1, 8));

  if (std::min(context_tokens, capacity_tokens()) < kMinTokens) {
    throw_invalid(
        "the context ({} tokens) and the whole pages of the capacity ({}) must hold at least {}",
        context_tokens, capacity_tokens(), kMinTokens);
  }
}

}  // namespace baton::worker
