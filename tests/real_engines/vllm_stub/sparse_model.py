"""The stub model with the two caches of DeepSeek V3.2: fp8 MLA, and vLLM's own indexer cache.

Every byte of both depends on its token, and the logits depend on every byte.
"""

import numpy as np
import torch
from stub_model import StubModel
from vllm.model_executor.layers.attention_layer_base import AttentionLayerBase
from vllm.model_executor.models.deepseek_v2 import DeepseekV32IndexerCache
from vllm.v1.attention.backend import AttentionBackend
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import KVQuantMode, MLAAttentionSpec

LAYERS = 2
LATENT_BYTES, KEY_BYTES, SCALE_BYTES = 656, 128, 4


class SparseMlaBackend(AttentionBackend):
    @staticmethod
    def get_name():
        return "FLASHMLA_SPARSE"


class LatentCache(AttentionLayerBase):
    def get_attn_backend(self):
        return SparseMlaBackend

    def get_kv_cache_config(self, vllm_config):
        spec = MLAAttentionSpec(
            block_size=vllm_config.cache_config.block_size,
            num_kv_heads=1,
            max_tp_shards=1,
            head_size=576,
            dtype=torch.uint8,
            cache_dtype_str="fp8_ds_mla",
            kv_quant_mode=KVQuantMode.FP8_PER_TENSOR,
            state_content_bytes=LATENT_BYTES,
        )
        return FullAttentionManager.layer_config(spec)


class SparseModel(StubModel):
    def __init__(self, vllm_config):
        super().__init__(vllm_config)
        self._layers = vllm_config.compilation_config.static_forward_context
        for layer in range(LAYERS):
            prefix = f"model.layers.{layer}.self_attn"
            self._layers[f"{prefix}.attn"] = LatentCache()
            # It enters itself.
            DeepseekV32IndexerCache(
                KEY_BYTES + SCALE_BYTES,
                torch.uint8,
                f"{prefix}.indexer.k_cache",
                vllm_config.cache_config,
            )

    def cache_specs(self):
        layers = self._layers.items()
        return {name: layer.get_kv_cache_config(self.config).spec for name, layer in layers}

    def bind(self, caches):
        """Each part becomes a view [page, token, byte]."""
        self._parts = []
        for name in self._layers:
            cache = caches[name].squeeze(1)
            if "indexer" not in name:
                self._parts.append(cache.numpy())
                continue
            pages, tokens, _ = cache.shape
            keys, scales = cache.view(pages, -1).split(tokens * KEY_BYTES, dim=1)
            self._parts += [part.view(pages, tokens, -1).numpy() for part in (keys, scales)]

    def forward(self, tokens, pages, offsets):
        for number, part in enumerate(self._parts):
            rows = [np.random.default_rng([number, token]).bytes(part.shape[2]) for token in tokens]
            new = np.frombuffer(b"".join(rows), np.uint8).reshape(len(tokens), -1)
            part[pages[-len(tokens) :], offsets[-len(tokens) :]] = new
        return np.concatenate([part[pages, offsets] for part in self._parts], axis=1)
