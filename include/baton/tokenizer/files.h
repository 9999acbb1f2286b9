#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string_view>

namespace baton::tokenizer {

// The files that can hold a model's vocabulary. The first that is there counts.
inline constexpr auto kTokenizerFiles = std::to_array<std::string_view>(
    {"tokenizer.json", "tiktoken.model", "tekken.json", "tokenizer.model", "vocab.json",
     "tokenizer.model.v7m1", "tokenizer.model.v7", "tokenizer.model.v3", "tokenizer.model.v2",
     "tokenizer.model.v1"});

std::optional<std::filesystem::path> find_tokenizer_file(const std::filesystem::path& model_dir);

}  // namespace baton::tokenizer
