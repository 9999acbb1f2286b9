#include "llama/convert.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "baton/base/json_fields.h"
#include "baton/base/log.h"
#include "baton/generation/page_digest.h"
#include "baton/hub/weight_files.h"

#include "llama/gguf_writer.h"
#include "llama/safetensors.h"

namespace baton::worker::llama {
namespace {

namespace fs = std::filesystem;

// Part of the cached file's name. Raise it when the output changes.
constexpr int kConverterVersion = 1;

struct Rename {
  std::string_view from;
  std::string_view to;
};

constexpr auto kModelTensors = std::to_array<Rename>(
    {{"model.embed_tokens", "token_embd"}, {"model.norm", "output_norm"}, {"lm_head", "output"}});

constexpr auto kLayerTensors = std::to_array<Rename>({{"input_layernorm", "attn_norm"},
                                                      {"self_attn.q_proj", "attn_q"},
                                                      {"self_attn.k_proj", "attn_k"},
                                                      {"self_attn.v_proj", "attn_v"},
                                                      {"self_attn.o_proj", "attn_output"},
                                                      {"self_attn.q_norm", "attn_q_norm"},
                                                      {"self_attn.k_norm", "attn_k_norm"},
                                                      {"post_attention_layernorm", "ffn_norm"},
                                                      {"mlp.gate_proj", "ffn_gate"},
                                                      {"mlp.up_proj", "ffn_up"},
                                                      {"mlp.down_proj", "ffn_down"}});

struct Architecture {
  std::string name;
  std::size_t layers = 0;
  std::size_t head_size = 0;
};

// Llama 3 slows the low frequencies of its rope, by these divisors.
std::vector<float> llama3_rope_divisors(const JsonFields& rope, double theta,
                                        std::size_t head_size) {
  const double factor = rope.number("factor", 1, 1e6).value_or(8);
  const double low = rope.number("low_freq_factor", 0, 1e6).value_or(1);
  const double high = rope.number("high_freq_factor", 0, 1e6).value_or(4);
  const auto trained =
      static_cast<double>(rope.required_integer("original_max_position_embeddings", 1));
  std::vector<float> divisors;
  for (std::size_t i = 0; i + 1 < head_size; i += 2) {
    const double wavelength =
        2 * std::numbers::pi *
        std::pow(theta, static_cast<double>(i) / static_cast<double>(head_size));
    const double kept = std::clamp((trained / wavelength - low) / (high - low), 0.0, 1.0);
    divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  return divisors;
}

// transformers 5 moved rope_theta and rope_scaling into rope_parameters.
void write_rope(const JsonFields& config, const Architecture& model, GgufWriter& gguf) {
  const JsonFields rope =
      config.object("rope_scaling").value_or(config.object("rope_parameters").value_or(config));
  const double theta = rope.number("rope_theta", 1, 1e15)
                           .value_or(config.number("rope_theta", 1, 1e15).value_or(10000));
  gguf.set_real(model.name + ".rope.freq_base", theta);
  gguf.set_integer(model.name + ".rope.dimension_count", model.head_size);

  const std::string_view type =
      rope.string("rope_type").value_or(rope.string("type").value_or("default"));
  if (type == "llama3" && model.name == "llama") {
    gguf.add_tensor(
        "rope_freqs.weight", {model.head_size / 2},
        [divisors = llama3_rope_divisors(rope, theta, model.head_size)] { return divisors; });
  } else if (type != "default") {
    throw_invalid("the rope scaling '{}' is not converted; give baton-worker a GGUF file", type);
  }
}

Architecture write_settings(const JsonFields& config, GgufWriter& gguf) {
  const std::string name(config.required_string("model_type"));
  if (name != "llama" && name != "qwen2" && name != "qwen3") {
    config.reject(
        "model_type",
        fmt::format(
            "is '{}'; only llama, qwen2 and qwen3 are converted, so give baton-worker a GGUF file",
            name));
  }
  if (config.boolean("use_sliding_window").value_or(false))
    config.reject("use_sliding_window", "is not supported");
  if (config.string("hidden_act").value_or("silu") != "silu")
    config.reject("hidden_act", "must be silu");

  const std::uint32_t hidden = config.required_integer("hidden_size", 1);
  const std::uint32_t heads = config.required_integer("num_attention_heads", 1);
  const std::uint32_t layers = config.required_integer("num_hidden_layers", 1);
  Architecture model{
      name, layers,
      static_cast<std::size_t>(config.integer("head_dim", 2).value_or(hidden / heads))};
  gguf.set_text("general.architecture", name);
  gguf.set_text("tokenizer.ggml.model", "none");  // The router does the tokenizing.
  gguf.set_integer(name + ".vocab_size", config.required_integer("vocab_size", 1));
  gguf.set_integer(name + ".context_length", config.required_integer("max_position_embeddings", 1));
  gguf.set_integer(name + ".embedding_length", hidden);
  gguf.set_integer(name + ".block_count", model.layers);
  gguf.set_integer(name + ".feed_forward_length", config.required_integer("intermediate_size", 1));
  gguf.set_integer(name + ".attention.head_count", heads);
  gguf.set_integer(name + ".attention.head_count_kv",
                   config.integer("num_key_value_heads", 1).value_or(heads));
  gguf.set_integer(name + ".attention.key_length", model.head_size);
  gguf.set_integer(name + ".attention.value_length", model.head_size);
  gguf.set_real(name + ".attention.layer_norm_rms_epsilon",
                config.number("rms_norm_eps", 0, 1).value_or(1e-6));
  write_rope(config, model, gguf);
  return model;
}

// transformers rotates row i of a head with row i + half. For Llama, llama.cpp rotates neighbours.
std::vector<float> interleave_halves(const StoredTensor& tensor, std::size_t head_size) {
  const std::size_t rows = tensor.shape.front();
  if (head_size == 0 || rows % head_size != 0 || head_size % 2 != 0) {
    throw_invalid("{}: {} rows do not make heads of {}", tensor.file.string(), rows, head_size);
  }
  const std::vector<float> values = tensor.read();
  const std::size_t width = values.size() / rows;
  std::vector<float> reordered(values.size());
  for (std::size_t row = 0; row < rows; ++row) {
    const std::size_t in_head = row % head_size;
    const std::size_t source = row - in_head + in_head / 2 + in_head % 2 * (head_size / 2);
    std::copy_n(&values[source * width], width, &reordered[row * width]);
  }
  return reordered;
}

void write_tensors(const fs::path& model_dir, const Architecture& model, GgufWriter& gguf) {
  std::map<std::string, StoredTensor> tensors = list_tensors(model_dir);
  const auto take = [&](std::string_view from, std::string_view to, bool interleave) {
    for (const char* kind : {"weight", "bias"}) {
      const auto entry = tensors.extract(fmt::format("{}.{}", from, kind));
      if (!entry) continue;
      gguf.add_tensor(fmt::format("{}.{}", to, kind), entry.mapped().shape,
                      [tensor = entry.mapped(), interleave, head_size = model.head_size] {
                        return interleave ? interleave_halves(tensor, head_size) : tensor.read();
                      });
    }
  };
  for (const auto& [from, to] : kModelTensors) take(from, to, false);
  for (std::size_t layer = 0; layer < model.layers; ++layer) {
    for (const auto& [from, to] : kLayerTensors) {
      take(fmt::format("model.layers.{}.{}", layer, from), fmt::format("blk.{}.{}", layer, to),
           model.name == "llama" && (to == "attn_q" || to == "attn_k"));
    }
  }
  // Old checkpoints store the rope's frequencies, which follow from the config.
  std::erase_if(tensors,
                [](const auto& entry) { return entry.first.ends_with("rotary_emb.inv_freq"); });
  if (!tensors.empty()) {
    throw_invalid("{}: the tensor {} has no place in a {} model", model_dir.string(),
                  tensors.begin()->first, model.name);
  }
}

// Changes when any source file does.
std::string cached_name(const fs::path& model_dir, bool quantize) {
  std::vector<std::string> names = hub::weight_files(model_dir);
  names.emplace_back("config.json");
  std::string stamp;
  for (const std::string& name : names) {
    const fs::path file = model_dir / name;
    if (!fs::is_regular_file(file)) throw_invalid("{} is missing", file.string());
    stamp += fmt::format("{} {} {}\n", fs::canonical(file).string(), fs::file_size(file),
                         fs::last_write_time(file).time_since_epoch().count());
  }
  return fmt::format("{:016x}-v{}{}.gguf", generation::shorten(generation::sha256(stamp)),
                     kConverterVersion, quantize ? "-q8" : "");
}

}  // namespace

fs::path converted_model(const fs::path& model_dir, const fs::path& cache_dir, bool quantize) {
  fs::path target = cache_dir / "gguf" / cached_name(model_dir, quantize);
  if (fs::exists(target)) return target;

  GgufWriter gguf(quantize);
  Architecture model;
  read_json_file(model_dir / "config.json",
                 [&](const JsonFields& config) { model = write_settings(config, gguf); });
  write_tensors(model_dir, model, gguf);
  log::info("converting {} to {}", model_dir.string(), target.string());
  gguf.write(target);
  return target;
}

}  // namespace baton::worker::llama
