"""Prints, as JSON, what BatonConnector makes of caches that no stub model has."""

import json
from functools import partial
from types import SimpleNamespace

import torch
from vllm.v1.core import single_type_kv_cache_manager as managers
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheGroup, KVQuantMode

from baton_vllm import caches
from baton_vllm.layout import UnsupportedError


def spec(**traits):
    return AttentionSpec(block_size=16, num_kv_heads=2, head_size=64, dtype=torch.uint8, **traits)


def group_verdict(*layers, context_ranks=1):
    """Each layer is a group."""
    groups = [KVCacheGroup.from_layers({f"layers.{i}": layer}) for i, layer in enumerate(layers)]
    parallel = SimpleNamespace(
        decode_context_parallel_size=context_ranks, prefill_context_parallel_size=1
    )
    config = SimpleNamespace(parallel_config=parallel)
    cache = KVCacheConfig(8, [], groups, global_kv_cache_groups=tuple(groups))
    return verdict(lambda: [group.kind for group in caches.movable_groups(config, cache)])


def device_verdict(*names):
    return verdict(lambda: caches.cuda_device({torch.device(name) for name in names}))


def verdict(judge):
    try:
        return judge()
    except UnsupportedError as error:
        return str(error)


full = managers.FullAttentionManager.layer_config
sliding = partial(managers.SlidingWindowManager.layer_config, spec(), sliding_window=32)
verdicts = {
    "full": group_verdict(full(spec())),
    "hybrid": group_verdict(full(spec()), sliding()),
    "replayed": group_verdict(full(spec()), sliding(bounded_replay=True)),
    "cross": group_verdict(managers.CrossAttentionManager.layer_config(spec())),
    "compressed": group_verdict(full(spec(tokens_per_state=4))),
    "striped": group_verdict(full(spec()), context_ranks=2),
    "devices": [device_verdict(name) for name in ["cpu", "cuda:0", "cuda:3", "xpu:0"]],
    "two devices": device_verdict("cpu", "cuda:0"),
    "plain": {
        "fp8": caches.is_plain(spec(kv_quant_mode=KVQuantMode.FP8_PER_TENSOR)),
        "nvfp4": caches.is_plain(spec(kv_quant_mode=KVQuantMode.NVFP4)),
        "slots": caches.is_plain(spec(num_head_slots=2)),
        "packed": caches.is_plain(spec(state_content_bytes=656)),
    },
}
print(json.dumps(verdicts))
