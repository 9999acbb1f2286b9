"""Llama with its real weights in plain torch, which attends to nothing but vLLM's paged cache.

A tensor-parallel rank caches and attends with its own heads, and a pipeline stage runs its own
layers. STUB_WEIGHTS names the safetensors file.
"""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as functional
from safetensors import safe_open
from vllm.distributed import get_pp_group, get_tp_group
from vllm.v1.kv_cache_interface import AttentionSpec


def cache_name(layer):
    return f"model.layers.{layer}.self_attn.attn"


class TorchLlama:
    def __init__(self, vllm_config):
        self._cache_config = vllm_config.cache_config
        model, parallel = vllm_config.model_config, vllm_config.parallel_config
        self._config = model.hf_config
        self._head_size = model.get_head_size()
        self._kv_heads = model.get_num_kv_heads(parallel)
        self._layers = range(*model.get_layers_start_end_indices(parallel))
        self._tp, self._pp = get_tp_group(), get_pp_group()

        prefixes = ("model.embed", "model.norm", "lm_head")
        prefixes += tuple(f"model.layers.{layer}." for layer in self._layers)
        with safe_open(os.environ["STUB_WEIGHTS"], "pt") as file:
            names = [name for name in file.offset_keys() if name.startswith(prefixes)]
            self._weights = {name: self._shard(name, file.get_tensor(name)) for name in names}

    def _shard(self, name, weight):
        """Attention is split by heads, and every rank has all of the rest."""
        if ".self_attn." in name:
            shards = weight.chunk(self._tp.world_size, dim=1 if "o_proj" in name else 0)
            weight = shards[self._tp.rank_in_group]
        return weight.float()

    def cache_specs(self):
        spec = AttentionSpec(
            block_size=self._cache_config.block_size,
            num_kv_heads=self._kv_heads,
            head_size=self._head_size,
            dtype=torch.float32,
        )
        return {cache_name(layer): spec for layer in self._layers}

    def window_of(self, layer):
        return None

    def bind(self, caches):
        """K and V each become a view [page, head, token, value]."""
        self._caches = {}
        for layer in self._layers:
            # A value that was neither computed nor transferred spoils every logit.
            cache = caches[cache_name(layer)].fill_(torch.nan)
            if os.environ.get("STUB_BACKEND") == "CPU_ATTN":
                # As that backend has it: a head's page holds all of K, and then all of V.
                pages, heads, tokens, _ = cache.shape
                self._caches[layer] = cache.view(pages, heads, 2 * tokens, -1).chunk(2, dim=2)
            else:
                self._caches[layer] = cache.chunk(2, dim=3)

    def forward(self, tokens, pages, offsets):
        """The last token's hidden state, on every rank."""
        pp = self._pp
        hidden = self._weights["model.embed_tokens.weight"][tokens]
        if not pp.is_first_rank:
            dist.recv(hidden, pp.prev_rank, pp.cpu_group)
        slots = torch.from_numpy(pages), torch.from_numpy(offsets)
        for layer in self._layers:
            hidden = hidden + self._attend(layer, hidden, *slots)
            hidden = hidden + self._feed_forward(layer, hidden)
        if not pp.is_last_rank:
            dist.send(hidden, pp.next_rank, pp.cpu_group)

        last = hidden[-1].clone()
        dist.broadcast(last, pp.last_rank, pp.cpu_group)
        return last

    def logprobs(self, hidden, params, grammar_bitmask):
        """No sampling setting has any effect."""
        head = self._weights.get("lm_head.weight", self._weights["model.embed_tokens.weight"])
        return (head @ self._norm("model.norm", hidden)).log_softmax(0).numpy()

    def _attend(self, layer, hidden, pages, offsets):
        prefix, count = f"model.layers.{layer}", len(hidden)
        normed = self._norm(f"{prefix}.input_layernorm", hidden)
        query, key, value = (
            self._linear(f"{prefix}.self_attn.{name}_proj", normed).view(count, -1, self._head_size)
            for name in "qkv"
        )
        positions = torch.arange(len(pages) - count, len(pages))
        keys, values = self._caches[layer]
        keys[pages[-count:], :, offsets[-count:]] = self._rotate(key, positions)
        values[pages[-count:], :, offsets[-count:]] = value

        # What lies before the first query's window may have been freed.
        window = self.window_of(layer) or len(pages)
        seen = torch.arange(max(0, len(pages) - count + 1 - window), len(pages))
        pages, offsets, back = pages[seen], offsets[seen], positions[:, None] - seen
        attended = functional.scaled_dot_product_attention(
            self._rotate(query, positions).transpose(0, 1),
            keys[pages, :, offsets].transpose(0, 1),
            values[pages, :, offsets].transpose(0, 1),
            attn_mask=(back >= 0) & (back < window),
            enable_gqa=True,
        )
        output = self._linear(f"{prefix}.self_attn.o_proj", attended.transpose(0, 1).flatten(1))
        if self._tp.world_size > 1:
            dist.all_reduce(output, group=self._tp.cpu_group)
        return output

    def _feed_forward(self, layer, hidden):
        prefix = f"model.layers.{layer}"
        normed = self._norm(f"{prefix}.post_attention_layernorm", hidden)
        gate = functional.silu(self._linear(f"{prefix}.mlp.gate_proj", normed))
        gated = gate * self._linear(f"{prefix}.mlp.up_proj", normed)
        return self._linear(f"{prefix}.mlp.down_proj", gated)

    def _rotate(self, heads, positions):
        exponents = torch.arange(0, self._head_size, 2) / self._head_size
        angles = positions[:, None, None] / self._config.rope_parameters["rope_theta"] ** exponents
        first, second = heads.chunk(2, dim=2)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=2)

    def _norm(self, name, hidden):
        weight = self._weights[f"{name}.weight"]
        return functional.rms_norm(hidden, weight.shape, weight, self._config.rms_norm_eps)

    def _linear(self, name, hidden):
        return functional.linear(hidden, self._weights[f"{name}.weight"])
