#pragma once

#include <filesystem>

namespace baton::worker::llama {

// The GGUF file for a Hugging Face folder of Llama, Qwen2 or Qwen3 weights. It is converted on
// first use and again when the folder's files change. Throws a Failure that names the cause.
std::filesystem::path converted_model(const std::filesystem::path& model_dir,
                                      const std::filesystem::path& cache_dir,
                                      bool quantize = false);

}  // namespace baton::worker::llama
