#include "baton/generation/model_config.h"

#include <algorithm>

#include "baton/base/file.h"

namespace baton::generation {
namespace {

void add_eos_ids(const JsonFields& fields, std::vector<TokenId>& ids) {
  constexpr std::string_view kKey = "eos_token_id";
  if (fields[kKey].is_array()) {
    std::ranges::copy(fields.token_ids(kKey, JsonFields::kMaxInt), std::back_inserter(ids));
  } else if (const auto id = fields.integer(kKey, 0)) {
    ids.push_back(static_cast<TokenId>(*id));
  }
}

// A scaled rope stretches the context, unless the config has counted that in already.
std::optional<std::size_t> read_context_tokens(const JsonFields& fields) {
  const auto positions = fields.integer("max_position_embeddings", 1);
  if (!positions) return std::nullopt;
  const Json scaling = fields["rope_scaling"];
  const bool counted = scaling["original_max_position_embeddings"].is_set();
  const double factor = counted ? 1 : scaling["factor"].number().value_or(1);
  return static_cast<std::size_t>(static_cast<double>(*positions) *
                                  std::clamp(factor, 1.0, 1024.0));
}

// A multimodal model nests its language model's settings, some of them twice.
JsonFields find_text_config(const JsonFields& root) {
  for (const char* key : {"text_config", "llm_config", "language_config", "thinker_config"}) {
    if (root[key].is_object()) return find_text_config(root.required_object(key));
  }
  return root;
}

// Publishers agree on no key for it: vision_config, image_token_id, mm_vision_tower, and more.
bool has_key_with(Json config, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(config.members(), [&](const Json::Member& member) {
    const auto is_in_key = [&](std::string_view word) { return member.first.contains(word); };
    return (member.second.is_set() && std::ranges::any_of(words, is_in_key)) ||
           has_key_with(member.second, words);
  });
}

void read_media(const JsonFields& root, ModelConfig& config) {
  config.may_take_images =
      has_key_with(root.json(), {"vision_", "visual", "image", "img_", "vit_"});
  config.may_take_audio = has_key_with(root.json(), {"audio", "speech", "sound", "whisper"});
  for (const char* key : {"image_token_id", "image_token_index", "media_placeholder_token_id"}) {
    if (const auto id = root[key].integer(); id >= 0 && id <= INT32_MAX)
      config.image_token = static_cast<TokenId>(*id);
  }
}

// Mistral's own format, which has no config.json.
void read_params(const JsonFields& root, ModelConfig& config) {
  if (root["vocab_size"].integer() > 0) config.vocab_size = root.integer("vocab_size", 1);
  config.context_tokens = root.integer("max_position_embeddings", 1);
  if (!config.context_tokens) config.context_tokens = root.integer("max_seq_len", 1);
  read_media(root, config);
}

void read_architecture(const JsonFields& root, ModelConfig& config) {
  const JsonFields text = find_text_config(root);
  config.model_type = root.string("model_type").value_or("");
  config.text_model_type = text["model_type"].string().value_or("");
  for (const Json& name : root["architectures"].items())
    config.architectures.emplace_back(name.string().value_or(""));
  config.vocab_size = text.integer("vocab_size", 1);
  config.context_tokens = read_context_tokens(text);
  add_eos_ids(root, config.eos_ids);
  add_eos_ids(text, config.eos_ids);
  if (!config.model_type.empty()) read_media(root, config);
}

void read_generation(const JsonFields& root, ModelConfig& config) {
  read_sampling(root, JsonFields::kMaxInt, config.defaults);
  add_eos_ids(root, config.eos_ids);
}

}  // namespace

Result<ModelConfig> ModelConfig::load(const std::filesystem::path& model_dir) {
  return catching([&] {
    ModelConfig config;
    if (!is_present(model_dir / "config.json")) {
      read_json_file_if_present(model_dir / "params.json",
                                [&](const JsonFields& root) { read_params(root, config); });
    }
    read_json_file_if_present(model_dir / "config.json",
                              [&](const JsonFields& root) { read_architecture(root, config); });
    read_json_file_if_present(model_dir / "generation_config.json",
                              [&](const JsonFields& root) { read_generation(root, config); });
    std::ranges::sort(config.eos_ids);
    config.eos_ids.erase(std::ranges::unique(config.eos_ids).begin(), config.eos_ids.end());
    return config;
  });
}

}  // namespace baton::generation
