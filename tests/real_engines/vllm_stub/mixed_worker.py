"""A stub whose layers keep different kinds of cache, so that vLLM makes several cache groups.

STUB_LAYERS names each layer's kind, with commas: full, window, chunk or state. The logits depend on
every byte that a real kernel would read, and not on how the ranks share the heads and layers.
"""

import os
import zlib

import numpy as np
import torch
import torch.distributed as dist
from stub_worker import CACHE_TOKENS, StubWorker
from vllm.distributed import get_pp_group, get_tp_group, get_world_group
from vllm.distributed.kv_transfer import (
    ensure_kv_transfer_initialized,
    get_kv_transfer_group,
    has_kv_transfer_group,
)
from vllm.model_executor.layers.mamba.mamba_utils import create_conv_temporal_state_spec
from vllm.v1.core import single_type_kv_cache_manager as managers
from vllm.v1.kv_cache_interface import AttentionSpec, MambaSpec
from vllm.v1.worker.gpu.kv_connector import get_kv_connector
from vllm.v1.worker.utils import allocate_kv_cache

KINDS = os.environ.get("STUB_LAYERS", "").split(",")
HEADS, WINDOW, CHUNK = 4, 40, 48
CONV_PARTS, CONV_STATES = {"Q": 8, "K": 8, "V": 16}, 3


def noise(seed, *shape):
    """Never zero, so that it differs from a slot that was zeroed."""
    return np.random.default_rng(seed).integers(1, 256, shape, np.uint8)


class Layer:
    def __init__(self, number, kind, config):
        self.number, self.kind, self.config = number, kind, config
        self.name = f"model.layers.{number}.{'mixer' if kind == 'state' else 'attn'}"
        self.tp = get_tp_group()

    def own(self, count):
        """This rank's share of so many heads or channels."""
        share = count // self.tp.world_size
        return range(self.tp.rank_in_group * share, (self.tp.rank_in_group + 1) * share)

    def bind(self, cache, group, block_size, is_zeroed):
        self.cache, self.group = cache, group
        self.block_size, self.is_zeroed = block_size, is_zeroed


class AttentionLayer(Layer):
    def layer_config(self):
        # A window's rows are twice as long, so vLLM doubles the other layers' block size.
        spec = AttentionSpec(
            block_size=self.config.cache_config.block_size,
            num_kv_heads=len(self.own(HEADS)),
            head_size=8 if self.kind == "window" else 4,
            dtype=torch.float32,
        )
        if self.kind == "window":
            return managers.SlidingWindowManager.layer_config(spec, sliding_window=WINDOW)
        if self.kind == "chunk":
            manager = managers.ChunkedLocalAttentionManager
            return manager.layer_config(spec, attention_chunk_size=CHUNK)
        return managers.FullAttentionManager.layer_config(spec)

    def write(self, request, start, end):
        rows = self.cache.view(torch.uint8).numpy()
        for position in range(start, end):
            block, slot = divmod(position, self.block_size)
            row = noise([self.number, position, request.tokens[position]], HEADS, rows.shape[3])
            rows[request.blocks[self.group][block], :, slot] = row[self.own(HEADS)]

    def read(self, request, end):
        rows, table = self.cache.view(torch.uint8).numpy(), np.array(request.blocks[self.group])
        first = {"full": 0, "window": max(0, end - WINDOW), "chunk": (end - 1) // CHUNK * CHUNK}
        blocks, slots = np.divmod(np.arange(first[self.kind], end), self.block_size)
        seen = rows[table[blocks], :, slots]
        total = sum(
            zlib.crc32(seen[:, at].tobytes(), head) for at, head in enumerate(self.own(HEADS))
        )
        # A real kernel masks the rest of the last block, which hides anything but a NaN.
        rest = rows[table[blocks[-1]], :, slots[-1] + 1 :]
        return total + int(self.is_zeroed and rest.any())


class StateLayer(Layer):
    """vLLM's own description of a gated delta net's state. Each channel hashes its own past."""

    def layer_config(self):
        parts = {name: len(self.own(size)) for name, size in CONV_PARTS.items()}
        conv = (CONV_STATES, sum(parts.values()))
        self.dim_first = os.environ.get("VLLM_SSM_CONV_STATE_LAYOUT") == "DS"
        cache = self.config.cache_config
        spec = MambaSpec(
            block_size=cache.mamba_block_size
            or (
                cache.block_size
                if cache.enable_prefix_caching
                else self.config.model_config.max_model_len
            ),
            shapes=(conv[::-1] if self.dim_first else conv, (len(self.own(HEADS)), 2, 4)),
            dtypes=(torch.int32, torch.int32),
        )
        self.spec = create_conv_temporal_state_spec(spec, parts, self.dim_first)
        caching = cache.enable_prefix_caching
        return managers.MambaManager.layer_config(self.spec, enable_prefix_caching=caching)

    def states(self, request, tokens):
        """After so many tokens: each state as [channel, values], with its channels' numbers."""
        block = request.blocks[self.group][(tokens - 1) // self.block_size]
        conv, temporal = (state[block].numpy() for state in self.spec.split_states(self.cache))
        channels = [
            100 * n + c for n, size in enumerate(CONV_PARTS.values()) for c in self.own(size)
        ]
        heads = [1000 + head for head in self.own(HEADS)]
        return [(conv if self.dim_first else conv.T, channels), (temporal.reshape(-1, 8), heads)]

    def write(self, request, start, end):
        for index, (state, channels) in enumerate(self.states(request, end)):
            value = self.states(request, start)[index][0].astype(np.int64) if start else 0
            offsets = np.add.outer(np.array(channels) * 16, np.arange(state.shape[1]))
            for token in request.tokens[start:end]:
                value = (value * 31 + offsets * token + self.number) % 2147483647
            state[:] = value

    def read(self, request, end):
        return sum(int(state.sum(dtype=np.int64)) for state, _ in self.states(request, end))


class MixedWorker(StubWorker):
    def load_model(self, *, load_dummy_weights=False):
        super().load_model()
        pp = get_pp_group()
        self._layers = [
            (StateLayer if kind == "state" else AttentionLayer)(number, kind, self.vllm_config)
            for number, kind in enumerate(KINDS)
            if number * pp.world_size // len(KINDS) == pp.rank_in_group
        ]

    def get_kv_cache_layer_configs(self):
        return {layer.name: layer.layer_config() for layer in self._layers}

    def determine_available_memory(self):
        return CACHE_TOKENS * len(self._layers) * HEADS * 64

    def initialize_from_config(self, kv_cache_config):
        ensure_kv_transfer_initialized(self.vllm_config, kv_cache_config)
        layout, groups = (
            self.cache_config.get_resolved_kv_cache_layout(),
            kv_cache_config.kv_cache_groups,
        )
        sizes = [group.block_size for group in groups]
        caches = allocate_kv_cache(kv_cache_config, self.device, layout, sizes)
        for layer in self._layers:
            group = kv_cache_config.transfer_group_index_by_layer[layer.name]
            # As if earlier requests had used every block.
            cache = caches[layer.name]
            cache.view(torch.uint8).fill_(0xFF)
            layer.bind(cache, group, sizes[group], kv_cache_config.needs_kv_cache_zeroing)
        self._connector = get_kv_connector(self.vllm_config, kv_cache_config, caches, None)

    def _update_requests(self, step):
        super()._update_requests(step)
        assert not step.kv_cache_block_copies
        for layer in self._layers:
            if layer.kind != "state" and step.new_block_ids_to_zero:
                layer.cache[step.new_block_ids_to_zero] = 0

    def _forward(self, batch):
        """Layer by layer, with the call that vLLM makes after each attention layer."""
        totals = torch.zeros(len(batch), dtype=torch.int64)
        for layer in self._layers:
            for request, start, end in batch:
                layer.write(request, start, end)
            totals += torch.tensor([layer.read(request, end) for request, _, end in batch])
            if layer.kind != "state" and has_kv_transfer_group():
                get_kv_transfer_group().save_kv_layer(layer.name, layer.cache, None)
        dist.all_reduce(totals, group=get_world_group().cpu_group)
        for (request, _, _), total in zip(batch, totals.numpy(), strict=True):
            request.state = total
