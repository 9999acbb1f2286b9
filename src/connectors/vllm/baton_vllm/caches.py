"""Reads what vLLM and torch know of the cache, and refuses what cannot be moved."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import torch
import vllm
from vllm.config import VllmConfig
from vllm.distributed import get_pp_group, get_tp_group
from vllm.distributed.kv_transfer.kv_connector.utils import get_current_attn_backends
from vllm.v1.core import single_type_kv_cache_manager as managers
from vllm.v1.kv_cache_interface import (
    AttentionSpec,
    KVCacheConfig,
    KVCacheGroup,
    KVCacheSpec,
    KVQuantMode,
    MambaSpec,
    MultiComponentSpec,
)

from baton_vllm.groups import Group, Keeps, blocks_for
from baton_vllm.layout import (
    FP8_MLA_ROW_BYTES,
    INDEX_KEY_BYTES,
    INDEX_SCALE_BYTES,
    LayerCache,
    Layout,
    Packing,
    Place,
    UnsupportedError,
    choose_packing,
    count_heads,
    describe,
)
from baton_vllm.orders import Tail
from baton_vllm.outbox import Fence
from baton_vllm.states import StatePart, describe_states
from baton_vllm.ticket import MAX_GROUPS


def movable_groups(config: VllmConfig, cache_config: KVCacheConfig) -> list[Group]:
    """Those of the whole model, so that every pipeline stage gives the same verdict."""
    parallel = config.parallel_config
    if max(parallel.decode_context_parallel_size, parallel.prefill_context_parallel_size) > 1:
        raise UnsupportedError("a cache whose tokens are striped by context parallelism")
    groups = cache_config.global_kv_cache_groups
    if not 0 < len(groups) <= MAX_GROUPS:
        raise UnsupportedError(f"a cache of {len(groups)} groups")
    return [_read_group(group) for group in groups]


def _read_group(group: KVCacheGroup) -> Group:
    first, manager, params = group.layer_names[0], group.manager_cls, group.manager_config.params
    if group.host_resident or not group.enable_kv_transfer:
        raise UnsupportedError(f"{first}: vLLM keeps it on the host, or out of transfers")
    # A subclass frees or allocates other blocks than its base does.
    if manager is managers.FullAttentionManager:
        keeps, reach = Keeps.ALL, 0
    elif manager is managers.SlidingWindowManager:
        if params.bounded_replay or params.rebuilt_by_replay:
            raise UnsupportedError(f"{first}: vLLM rebuilds its window by replay")
        keeps, reach = Keeps.WINDOW, group.sliding_window_reach
    elif manager is managers.ChunkedLocalAttentionManager:
        keeps, reach = Keeps.CHUNK, params.attention_chunk_size
    elif manager is managers.MambaManager:
        keeps, reach = Keeps.STATE, 0
    else:
        raise UnsupportedError(f"{first}: it is kept by {manager.__name__}")

    for name, spec in group.kv_cache_specs.items():
        if not isinstance(spec, MambaSpec if keeps is Keeps.STATE else AttentionSpec):
            raise UnsupportedError(f"{name}: it is a {type(spec).__name__}")
        if keeps is not Keeps.STATE and spec.tokens_per_state != 1:
            raise UnsupportedError(f"{name}: it packs {spec.tokens_per_state} tokens in a state")
    return Group(keeps, group.block_size, reach)


class RankCache:
    """A worker's tensors. `layouts` and `formats` are by group, for those that it has layers of."""

    def __init__(
        self,
        config: VllmConfig,
        cache_config: KVCacheConfig,
        groups: Sequence[Group],
        tensors: Mapping[str, torch.Tensor],
    ) -> None:
        tp, pp = get_tp_group(), get_pp_group()
        self.place = Place(tp.rank_in_group, tp.world_size, pp.rank_in_group, pp.world_size)
        stages = [stage.layers for stage in cache_config.pipeline_stages]
        own = stages[self.place.stage]
        devices = {tensors[name].device for name in own} or {torch.device("cpu")}
        self.cuda_device = cuda_device(devices)
        (self.device,) = devices
        self.layouts: dict[int, Layout] = {}
        self.formats: dict[int, str] = {}
        self._config, self._groups, self._tensors = config, groups, dict(tensors)
        self._attention: dict[int, list[LayerCache]] = {}

        for index, group in enumerate(cache_config.global_kv_cache_groups):
            specs = group.for_layers(own).kv_cache_specs
            if not specs:
                continue
            # To the library, the stages that have no layer of this group do not exist.
            holders = [n for n, names in enumerate(stages) if names.intersection(group.layer_names)]
            place = replace(self.place, stage=holders.index(self.place.stage), stages=len(holders))
            add = self._add_states if groups[index].keeps is Keeps.STATE else self._add_attention
            # Nothing promises that two releases fill a page alike.
            traits = [f"vLLM {vllm.__version__}", str(config.model_config.dtype)]
            self.formats[index] = ", ".join(traits + add(index, specs, place))

    def zero_tails(self, tails: Sequence[Tail]) -> Callable[[], bool]:
        """What another group left in a block may read as NaN, which masking does not hide.

        It touches no byte that the library writes, so the two need no order.
        """
        for group, block, tokens in tails:
            layout = self.layouts[group]
            first, size = block * layout.pages_per_block, layout.page_tokens
            unused = slice(first + blocks_for(tokens, size), first + layout.pages_per_block)
            for cache in self._attention[group]:
                pages = self._tensors[cache.name].view(torch.uint8)
                pages[unused].zero_()
                if tokens % size and not layout.whole_pages:
                    _zero_rows(pages[unused.start - 1], tokens % size, cache.packing)
        if self.device.type == "cpu":
            return lambda: True
        event = torch.cuda.Event()
        event.record(torch.cuda.current_stream(self.device))
        is_done: Callable[[], bool] = event.query
        return is_done

    def _add_attention(
        self, index: int, specs: Mapping[str, AttentionSpec], place: Place
    ) -> list[str]:
        """Returns what both sides' formats must share."""
        config, group = self._config, self._groups[index]
        backends = {name: get_current_attn_backends(config, [name])[0].get_name() for name in specs}
        caches = self._attention[index] = [
            _read_layer(config, group, name, specs[name], self._tensors[name], backends[name])
            for name in specs
        ]
        layout = self.layouts[index] = describe(caches, group.block_size, place)

        # Scales outside the pages come with the weights.
        traits = [f"cache {config.cache_config.cache_dtype}"]
        if layout.whole_pages:
            traits += [*sorted(set(backends.values())), config.cache_config.kv_cache_layout]
        if layout.whole_pages and self.cuda_device is None:
            traits.append(_instruction_set())
        if self.cuda_device is not None and any(c.packing is Packing.INDEXER for c in caches):
            from vllm.utils.deep_gemm import mqa_logits_use_mx_scales

            traits.append(f"{'UE8M0' if mqa_logits_use_mx_scales() else 'float'} index scales")
        return traits

    def _add_states(self, index: int, specs: Mapping[str, MambaSpec], place: Place) -> list[str]:
        parts = [
            part
            for name, spec in specs.items()
            for part in read_states(name, spec, self._tensors[name], _is_draft(self._config, name))
        ]
        self.layouts[index] = describe_states(parts, place)
        traits = sorted({f"{spec.mamba_type.name} in {spec.dtypes}" for spec in specs.values()})
        # The CPU's kernels may order a state in their own way.
        return traits if self.cuda_device is not None else [*traits, _instruction_set()]


def _zero_rows(page: torch.Tensor, first_token: int, packing: Packing) -> None:
    if packing is Packing.INDEXER:
        keys, scales = page.view(-1).split(page.shape[1] * INDEX_KEY_BYTES)
        keys[first_token * INDEX_KEY_BYTES :].zero_()
        scales[first_token * INDEX_SCALE_BYTES :].zero_()
    else:
        page[:, first_token:].zero_()


def read_states(
    name: str, spec: MambaSpec, tensor: torch.Tensor, is_draft: bool
) -> list[StatePart]:
    if not isinstance(tensor, torch.Tensor) or tensor.dim() != 4 or tensor.element_size() != 1:
        raise UnsupportedError(f"{name}: its state is no view of bytes")
    limits = dict(_shard_limits(spec))
    parts = []
    for part, view in spec.slice_for_tp_transfer(tensor).items():
        if view.dim() != 4 or part not in limits:
            raise UnsupportedError(f"{name}: its state {part} is of an unknown form")
        shards = 1 if spec.tp_replicated else limits[part]
        geometry = view.data_ptr(), tuple(view.shape), view.stride()
        parts.append(StatePart(name, part, *geometry, shards, is_draft))
    return parts


def _shard_limits(spec: KVCacheSpec, path: str = "") -> Iterator[tuple[str, int | None]]:
    """By the names that `slice_for_tp_transfer` gives."""
    if isinstance(spec, MultiComponentSpec):
        for name, component in spec.components.items():
            yield from _shard_limits(component, f"{path}/{name}".lstrip("/"))
    else:
        yield path, getattr(spec, "max_tp_shards", None)


def _is_draft(config: VllmConfig, name: str) -> bool:
    module = config.compilation_config.static_forward_context.get(name)
    return bool(getattr(module, "is_draft_layer", False))


def _read_layer(
    config: VllmConfig,
    group: Group,
    name: str,
    spec: AttentionSpec,
    tensor: torch.Tensor,
    backend: str,
) -> LayerCache:
    module = config.compilation_config.static_forward_context.get(name)
    if getattr(module, "uses_shuffled_layout", False):
        raise UnsupportedError(f"{name}: its indexer is shuffled in tiles")
    is_draft = _is_draft(config, name)

    model = config.model_config
    if is_draft and config.speculative_config.draft_model_config:
        model = config.speculative_config.draft_model_config
    # MLA and indexers tell their own number of heads. A local layer may have more than the config
    # says, so no two ranks are taken to hold copies of it.
    tp_size = get_tp_group().world_size
    is_local = group.keeps is not Keeps.ALL or getattr(module, "sliding_window", None)
    model_heads = spec.max_tp_shards or (tp_size if is_local else model.get_total_num_kv_heads())
    heads = count_heads(spec.num_kv_heads, model_heads, tp_size)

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
