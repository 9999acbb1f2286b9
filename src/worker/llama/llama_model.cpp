#include <fstream>

#include "baton/base/log.h"
#include "baton/base/text.h"
#include "baton/generation/page_digest.h"

#include "llama/convert.h"
#include "llama/llama_engine.h"

namespace baton::worker {
namespace llama {
namespace {

// Tells weights apart by samples from all over the file, since hashing all of it takes too long.
std::string identify(const std::filesystem::path& gguf) {
  constexpr std::size_t kSamples = 256;
  constexpr std::size_t kSampleBytes = 4096;
  const std::size_t size = std::filesystem::file_size(gguf);
  std::ifstream file(gguf, std::ios::binary);
  std::string samples(kSamples * kSampleBytes, '\0');
  for (std::size_t i = 0; i < kSamples; ++i) {
    file.seekg(static_cast<std::streamoff>(size / kSamples * i));
    file.read(&samples[i * kSampleBytes], kSampleBytes);
  }
  return fmt::format("GGUF {:016x} of {} bytes", generation::shorten(generation::sha256(samples)),
                     size);
}

ModelHandle load_weights(const std::filesystem::path& gguf) {
  ModelHandle model(api().model_load_from_file(gguf.c_str(), api().model_default_params()),
                    api().model_free);
  if (!model) throw_invalid("llama.cpp cannot load {}: {}", gguf.string(), take_errors());
  if (api().model_is_recurrent(model.get()) || api().model_is_hybrid(model.get()) ||
      api().model_n_swa(model.get()) > 0) {
    throw_invalid("{} has recurrent or sliding-window layers, whose state cannot be paged",
                  gguf.string());
  }
  return model;
}

class LlamaModel final : public Model {
 public:
  LlamaModel(const std::filesystem::path& gguf, std::vector<TokenId> eos_ids)
      : weights_(load_weights(gguf)), identity_(identify(gguf)) {
    const llama_vocab* vocab = api().model_get_vocab(weights_.get());
    for (const llama_token token : {api().vocab_eos(vocab), api().vocab_eot(vocab)}) {
      if (token != LLAMA_TOKEN_NULL) eos_ids.push_back(token);
    }
    facts = {.vocab_size = static_cast<std::size_t>(api().vocab_n_tokens(vocab)),
             .context_tokens = static_cast<std::size_t>(api().model_n_ctx_train(weights_.get())),
             .eos_ids = std::move(eos_ids)};
  }

  std::unique_ptr<Engine> make_engine(const Settings& settings) const override {
    const auto make = settings.deterministic ? make_deterministic_engine : make_batching_engine;
    return make(*weights_, identity_, settings);
  }

 private:
  ModelHandle weights_;
  std::string identity_;
};

}  // namespace
}  // namespace llama

std::unique_ptr<Model> load_llama_model(const Options& options, const ModelText& text) {
  if (options.model.empty()) throw_invalid("--engine llama needs --model");
  // First, so that a missing library is reported before the time for converting is spent.
  log::info("llama.cpp uses {}", trimmed(llama::api().print_system_info()));
  const bool is_folder = std::filesystem::is_directory(options.model);
  if (options.quantize && !is_folder)
    throw_invalid("--weights q8 is for safetensors. A GGUF file is used as it is");
  return std::make_unique<llama::LlamaModel>(
      is_folder ? llama::converted_model(options.model, options.cache_dir, options.quantize)
                : options.model,
      text.config.eos_ids);
}

}  // namespace baton::worker
