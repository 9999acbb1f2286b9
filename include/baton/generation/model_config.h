#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "baton/generation/sampling.h"

namespace baton::generation {

// What a model's config.json and generation_config.json say about generating. Both may be absent.
struct ModelConfig {
  std::string model_type;
  std::string text_model_type;  // of the language model, which a multimodal one nests
  std::vector<std::string> architectures;
  std::optional<std::size_t> vocab_size;
  std::optional<std::size_t> context_tokens;
  std::vector<TokenId> eos_ids;
  Sampling defaults;
  // False only where config.json shows that the model has no part for them.
  bool may_take_images = true;
  bool may_take_audio = true;
  std::optional<TokenId> image_token;

  static Result<ModelConfig> load(const std::filesystem::path& model_dir);
};

}  // namespace baton::generation
