#pragma once

#include <filesystem>

#include "prompt_format.h"

namespace baton::chat {

// What tokenizer_config.json and special_tokens_map.json say about chats.
struct TokenizerConfig {
  std::optional<TemplateSources> templates;
  jinja::Variables special_tokens;  // by name, such as bos_token
  std::string eos_token;

  // Throws a Failure.
  static TokenizerConfig load(const std::filesystem::path& model_dir);
};

}  // namespace baton::chat
