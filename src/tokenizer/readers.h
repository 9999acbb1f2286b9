#pragma once

#include <filesystem>

#include "pipeline.h"
#include "tokenizer_config.h"

// One reader for each kind of tokenizer file. They throw a Failure that names the file if it is
// malformed, and set `Pipeline::unsupported` if it is sound but of a kind that we cannot run. Some
// add their kind's default names, such as eos_token, to `config`.
namespace baton::tokenizer {

Pipeline read_tokenizer_json(const std::filesystem::path& path, const TokenizerConfig& config);
// Mistral's tekken.json.
Pipeline read_tekken(const std::filesystem::path& path, TokenizerConfig& config);
// vocab.json, and the merges.txt beside it.
Pipeline read_vocab_and_merges(const std::filesystem::path& path, TokenizerConfig& config);

// These two kinds share the name tokenizer.model, so the caller has read the file.
Pipeline read_tiktoken(const std::filesystem::path& path, std::string_view content,
                       const TokenizerConfig& config);
Pipeline read_sentencepiece(const std::filesystem::path& path, std::string_view content,
                            TokenizerConfig& config);

}  // namespace baton::tokenizer
