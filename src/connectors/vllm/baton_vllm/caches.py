"""Reads what vLLM and torch know of the cache, and refuses what cannot be moved."""

from collections.abc import Callable, Mapping

import torch
import vllm
from vllm.config import VllmConfig
from vllm.distributed import get_pp_group, get_tp_group
from vllm.distributed.kv_transfer.kv_connector.utils import get_current_attn_backends
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheGroup, KVQuantMode

from baton_vllm.layout import (
    FP8_MLA_ROW_BYTES,
    LayerCache,
    Packing,
    Place,
    UnsupportedError,
    choose_packing,
    count_heads,
    describe,
)
from baton_vllm.library import Library, Pool
from baton_vllm.mover import Fence


def movable_group(config: VllmConfig, cache_config: KVCacheConfig) -> KVCacheGroup:
    """The one group of layers, each of which keeps a state for every token of a prompt."""
    parallel = config.parallel_config
    if max(parallel.decode_context_parallel_size, parallel.prefill_context_parallel_size) > 1:
        raise UnsupportedError("a cache whose tokens are striped by context parallelism")
    groups = cache_config.kv_cache_groups
    if len(groups) != 1:
        kinds = ", ".join(group.manager_cls.__name__ for group in groups)
        raise UnsupportedError(f"a cache of {len(groups)} groups ({kinds})")

    group = groups[0]
    if group.manager_cls is not FullAttentionManager:
        raise UnsupportedError(f"a cache that is kept by {group.manager_cls.__name__}")
    for name, spec in group.kv_cache_specs.items():
        if not isinstance(spec, AttentionSpec):
            raise UnsupportedError(f"{name}: it is a {type(spec).__name__}")
        if spec.tokens_per_state != 1:
            raise UnsupportedError(f"{name}: it packs {spec.tokens_per_state} tokens in a state")
    return group


def make_pool(
    library: Library,
    config: VllmConfig,
    group: KVCacheGroup,
    tensors: Mapping[str, torch.Tensor],
    model: str,
) -> Pool:
    tp, pp = get_tp_group(), get_pp_group()
    place = Place(tp.rank_in_group, tp.world_size, pp.rank_in_group, pp.world_size)
    specs = group.kv_cache_specs
    backends = {name: get_current_attn_backends(config, [name])[0].get_name() for name in specs}
    caches = [
        _read_layer(config, name, specs[name], tensors[name], backends[name]) for name in specs
    ]
    layout = describe(caches, group.block_size, place)
    device = cuda_device({tensors[name].device for name in specs})

    # Nothing promises that two releases fill a page alike. Scales outside the pages come with
    # the weights.
    traits = [f"vLLM {vllm.__version__}", str(config.model_config.dtype)]
    traits.append(f"cache {config.cache_config.cache_dtype}")
    if layout.whole_pages:
        traits += [*sorted(set(backends.values())), config.cache_config.kv_cache_layout]
    if layout.whole_pages and device is None:
        traits.append(_instruction_set())
    if device is not None and any(cache.packing is Packing.INDEXER for cache in caches):
        from vllm.utils.deep_gemm import mqa_logits_use_mx_scales

        traits.append("UE8M0 index scales" if mqa_logits_use_mx_scales() else "float index scales")
    return Pool(library, layout, model, ", ".join(traits), device)


def _read_layer(
    config: VllmConfig, name: str, spec: AttentionSpec, tensor: torch.Tensor, backend: str
) -> LayerCache:
    module = config.compilation_config.static_forward_context.get(name)
    if getattr(module, "uses_shuffled_layout", False):
        raise UnsupportedError(f"{name}: its indexer is shuffled in tiles")
    is_draft = getattr(module, "is_draft_layer", False)

    model = config.model_config
    if is_draft and config.speculative_config.draft_model_config:
        model = config.speculative_config.draft_model_config
    # MLA and indexers tell their own number of heads.
    model_heads = spec.max_tp_shards or model.get_total_num_kv_heads()
    heads = count_heads(spec.num_kv_heads, model_heads, get_tp_group().world_size)

    size = tensor.element_size()
    shape = (*tensor.shape[:-1], tensor.shape[-1] * size)
    # The content's stride stays in elements, and is 1 if its bytes are adjacent.
    strides = (*(stride * size for stride in tensor.stride()[:-1]), tensor.stride(-1))
    packing = choose_packing(backend, shape[-1], is_plain(spec))
    return LayerCache(name, tensor.data_ptr(), shape, strides, packing, heads, is_draft)


def is_plain(spec: AttentionSpec) -> bool:
    """Whether a row has one head's values for one token, with no scales elsewhere in the page."""
    is_fp8_mla = getattr(spec, "cache_dtype_str", None) == "fp8_ds_mla"
    return (
        spec.num_head_slots is None
        and spec.kv_quant_mode in (KVQuantMode.NONE, KVQuantMode.FP8_PER_TENSOR)
        and spec.state_content_bytes in (None, FP8_MLA_ROW_BYTES if is_fp8_mla else None)
    )


def cuda_device(devices: set[torch.device]) -> int | None:
    """The number of the GPU that has the cache, or None for the host."""
    if len(devices) > 1:
        raise UnsupportedError(f"a cache on several devices: {sorted(map(str, devices))}")
    (device,) = devices
    if device.type == "cpu":
        return None
    # torch calls AMD's devices "cuda" too.
    kind = "ROCm" if torch.version.hip else device.type
    if kind != "cuda":
        raise UnsupportedError(f"a cache on a device of type {kind}")
    return int(device.index)


def _instruction_set() -> str:
    """The CPU's kernels pack a page to suit it."""
    name = torch.backends.cpu.get_cpu_capability()
    return f"{name} with AMX" if torch.cpu._is_amx_tile_supported() else str(name)


def make_fence(device: torch.device) -> Fence:
    def mark() -> Callable[[], None]:
        if device.type == "cpu":
            return lambda: None
        # A blocking event sleeps, where another would spin on a core.
        event = torch.cuda.Event(blocking=True)
        event.record(torch.cuda.current_stream(device))
        wait: Callable[[], None] = event.synchronize
        return wait

    return mark
