#include "baton/transfer/presets.h"

#include <algorithm>

#include "checks.h"

namespace baton::kv {
namespace {

struct Part {
  const char* name;
  std::uint64_t row_bytes;
};

// One of a layer's arrays of pages. A page holds all of its first part, and then all of the next.
struct Tensor {
  std::uint64_t heads;
  std::vector<Part> parts;
};

struct Preset {
  std::string name;
  const char* format;
  std::uint64_t layers;
  std::vector<Tensor> tensors;
  bool head_major = false;
};

const std::vector<Preset>& presets() {
  static const Tensor keys{8, {{"k", 256}}};
  static const Tensor values{8, {{"v", 256}}};
  static const Tensor latent{1, {{"latent", 1152}}};
  static const Tensor indexer{1, {{"index_keys", 128}, {"index_scales", 4}}};
  static const std::vector<Preset> all{
      {"tiny", "tiny", 1, {{1, {{"latent", 32}}}, {1, {{"index_keys", 8}}}}},
      {"gqa-nhd", "bf16", 36, {keys, values}},  // Qwen3-8B
      {"gqa-hnd", "bf16", 36, {keys, values}, true},
      {"mla", "bf16 MLA", 61, {latent}},  // DeepSeek V3
      {"mla-fp8", "fp8 MLA", 61, {{1, {{"latent", 576}}}}},
      {"deepseek-v3.2", "fp8 FlashMLA with an fp8 indexer", 61, {{1, {{"latent", 656}}}, indexer}},
      {"deepseek-v3.2-bf16", "bf16 MLA with an fp8 indexer", 61, {latent, indexer}},
  };
  return all;
}

// Returns the offset past the tensor, which keeps the next one aligned as allocators do.
std::uint64_t add_tensor(Layout& layout, const Preset& preset, const Tensor& tensor,
                         std::uint64_t layer, std::uint64_t offset) {
  constexpr std::uint64_t kAlignment = 4096;
  const std::uint64_t heads = layout.shard.heads_of({.heads = tensor.heads}).count;
  const std::uint64_t page_rows = heads * layout.page_tokens;
  std::uint64_t page_bytes = 0;
  for (const Part& part : tensor.parts) page_bytes += page_rows * part.row_bytes;

  std::uint64_t part_offset = offset;
  for (const Part& part : tensor.parts) {
    layout.planes.push_back(
        {.name = part.name,
         .layer = layer,
         .heads = tensor.heads,
         .row_bytes = part.row_bytes,
         .offset = part_offset,
         .page_stride = page_bytes,
         .head_stride = part.row_bytes * (preset.head_major ? layout.page_tokens : 1),
         .token_stride = part.row_bytes * (preset.head_major ? 1 : heads)});
    part_offset += page_rows * part.row_bytes;
  }
  return (offset + page_bytes * layout.page_count + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const Preset& preset : presets()) names.push_back(preset.name);
  return names;
}

Layout make_layout(const PresetCache& cache, const Shard& shard) {
  const auto preset = std::ranges::find(presets(), cache.preset, &Preset::name);
  if (preset == presets().end()) throw TransferError("there is no layout " + cache.preset);
  const std::uint64_t layers = cache.layers.value_or(preset->layers);
  require_within("the number of layers", layers, 1, 1024);
  require_within("the number of pipeline stages", shard.stages, 1, layers);
  require_within("stage", shard.stage, 0, shard.stages - 1);
  require_within("tp_size", shard.tp_size, 1, kMaxShards);

  Layout layout{.model = cache.model,
                .format = preset->format,
                .page_tokens = cache.page_tokens,
                .page_count = cache.page_count,
                .shard = shard};
  std::uint64_t offset = 0;
  for (std::uint64_t layer = shard.stage * layers / shard.stages;
       layer < (shard.stage + 1) * layers / shard.stages; ++layer) {
    for (const Tensor& tensor : preset->tensors) {
      offset = add_tensor(layout, *preset, tensor, layer, offset);
    }
  }
  layout.check();
  return layout;
}

}  // namespace baton::kv
