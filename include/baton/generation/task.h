#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace baton::generation {

// What a model does. The last two are "pooling": they give one result for each input, and no
// tokens.
enum class Task { generate, embed, rerank };

inline constexpr std::array<std::string_view, 3> kTaskNames{"generate", "embed", "rerank"};

inline std::string_view to_string(Task task) {
  return kTaskNames.at(std::to_underlying(task));
}

// What a request for embeddings or for reranking asks of all its inputs alike.
struct PoolingOptions {
  bool wants_base64 = false;
  std::optional<std::size_t> dimensions;
  std::optional<bool> add_special_tokens;
  // As in vLLM: the engine cuts an input to this many tokens, or to its context if it is -1.
  std::optional<std::int64_t> truncate_prompt_tokens;
  std::optional<std::size_t> max_tokens_per_doc;
  // These two are JSON strings.
  std::string query;
  std::string instruction;
};

}  // namespace baton::generation
