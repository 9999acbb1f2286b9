#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string_view>

namespace baton::chat {

enum class FormatKind { jinja, harmony, deepseek_v32 };

inline constexpr std::array<std::string_view, 3> kFormatNames{"jinja", "harmony", "deepseek_v32"};

// How one model's prompts are made.
struct PromptOptions {
  std::optional<FormatKind> format;                    // by default, from the model's config.json
  std::optional<std::filesystem::path> template_file;  // implies Jinja
  // As in `transformers`: a special token typed in a user or tool message is that token.
  bool allow_control_tokens = false;
  std::size_t cache_bytes = 128 << 20;
};

}  // namespace baton::chat
