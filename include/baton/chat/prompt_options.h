#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace baton::chat {

enum class FormatKind { jinja, harmony, deepseek_v32, deepseek_v4 };

inline constexpr std::array<std::string_view, 4> kFormatNames{"jinja", "harmony", "deepseek_v32",
                                                              "deepseek_v4"};

// These have "none" too.
std::vector<std::string_view> tool_format_names();
std::vector<std::string_view> reasoning_format_names();

// How one model's prompts are made, and its replies read.
struct PromptOptions {
  std::optional<FormatKind> format;                    // by default, from the model's config.json
  std::optional<std::filesystem::path> template_file;  // implies Jinja
  // As in `transformers`: a control token is that token wherever it is typed.
  bool allow_control_tokens = false;
  std::size_t cache_bytes = 128 << 20;
  // By default, from how the prompt format writes a reply.
  std::optional<std::string> tool_format;
  std::optional<std::string> reasoning_format;

  bool operator==(const PromptOptions&) const = default;
};

}  // namespace baton::chat
