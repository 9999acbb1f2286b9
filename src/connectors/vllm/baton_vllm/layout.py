"""Describes a rank's cache tensors to the library, as planes.

vLLM shows each layer as a strided view [blocks, heads, tokens, content]. The strides give the
order in memory. What they do not tell is whether the kernels take the view at its word.
"""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from baton_vllm.groups import blocks_for

INDEX_KEY_BYTES, INDEX_SCALE_BYTES = 128, 4
FP8_MLA_ROW_BYTES = 656

# Their kernels index the view by token. Any other backend's pages are moved whole.
ROW_BACKENDS = frozenset(
    {
        *("FLASH_ATTN", "FLASH_ATTN_DIFFKV", "FLASHINFER", "FLEX_ATTENTION"),
        *("TRITON_ATTN", "TRITON_ATTN_DIFFKV"),
        *("CUTLASS_MLA", "FLASH_ATTN_MLA", "FLASHINFER_MLA", "FLASHMLA", "TRITON_MLA"),
        *("FLASH_ATTN_MLA_SPARSE", "FLASHINFER_MLA_SPARSE", "FLASHMLA_SPARSE"),
    }
)


class UnsupportedError(ValueError):
    def __init__(self, what: str) -> None:
        super().__init__(f"BatonConnector cannot move {what}")


class Packing(enum.Enum):
    ROWS = enum.auto()  # the view is true
    INDEXER = enum.auto()  # a page has all its tokens' keys, and then all their scales
    HEAD_PAGES = enum.auto()  # the heads of a page lie apart, each in the kernel's own order
    OPAQUE = enum.auto()  # nothing is known of a page's inside


def choose_packing(backend: str, row_bytes: int, is_plain: bool) -> Packing:
    """`is_plain`: a row has one head's values for one token, and no scales lie elsewhere."""
    if not is_plain:
        return Packing.OPAQUE
    if backend == "DEEPSEEK_V32_INDEXER" and row_bytes == INDEX_KEY_BYTES + INDEX_SCALE_BYTES:
        return Packing.INDEXER
    if backend == "CPU_ATTN":
        return Packing.HEAD_PAGES
    return Packing.ROWS if backend in ROW_BACKENDS else Packing.OPAQUE


def count_heads(local_heads: int, model_heads: int, tp_size: int) -> int:
    """Of a layer in the whole model. With more ranks than heads, some ranks hold copies."""
    return model_heads if local_heads == 1 and model_heads < tp_size else local_heads * tp_size


@dataclass(frozen=True)
class LayerCache:
    name: str
    address: int
    shape: tuple[int, ...]  # the last is in bytes, as all strides are
    strides: tuple[int, ...]
    packing: Packing
    heads: int  # in the whole model
    is_draft: bool = False


@dataclass(frozen=True)
class Place:
    """Among the ranks that serve one request."""

    tp_rank: int = 0
    tp_size: int = 1
    stage: int = 0
    stages: int = 1

    @property
    def index(self) -> int:
        return self.stage * self.tp_size + self.tp_rank


@dataclass(frozen=True)
class Plane:
    """As baton_kv_plane."""

    name: str
    layer: int
    heads: int
    base: int
    row_bytes: int
    page_stride: int
    head_stride: int
    token_stride: int
    optional: bool


@dataclass(frozen=True)
class Layout:
    """A page is a block of the kernels, of which a scheduler's block can hold several."""

    planes: tuple[Plane, ...]
    page_tokens: int
    page_count: int
    pages_per_block: int
    whole_pages: bool
    place: Place
    # The numbers of the layers whose attention vLLM reports. An indexer runs before its layer's.
    layers: Mapping[str, int] = field(default_factory=dict)

    def pages(self, blocks: Sequence[int], tokens: int) -> list[int]:
        """That hold so many tokens, from the start of the first of `blocks`."""
        split = self.pages_per_block
        pages = [block * split + part for block in blocks for part in range(split)]
        return pages[: blocks_for(tokens, self.page_tokens)]


def describe(caches: Sequence[LayerCache], block_size: int, place: Place) -> Layout:
    for cache in caches:
        if len(cache.shape) != 4 or cache.strides[3] != 1:
            raise UnsupportedError(f"{cache.name}: {_geometry(cache)} is no view of rows")
    page_count, _, page_tokens, _ = caches[0].shape
    for cache in caches:
        if (cache.shape[0], cache.shape[2]) != (page_count, page_tokens):
            raise UnsupportedError(f"{cache.name}: its pages differ from {caches[0].name}'s")
    if block_size % page_tokens != 0:
        raise UnsupportedError(f"pages of {page_tokens} tokens in blocks of {block_size}")

    # A layer that reads another's cache has the same view.
    distinct: dict[int, LayerCache] = {}
    for cache in caches:
        distinct.setdefault(cache.address, cache)

    whole_pages = any(cache.packing in (Packing.HEAD_PAGES, Packing.OPAQUE) for cache in caches)
    planes: list[Plane] = []
    for cache in distinct.values():
        planes += [_whole_page_plane(cache, place)] if whole_pages else _row_planes(cache)
    split = block_size // page_tokens
    layers = {c.name: split_name(c.name)[1] for c in caches if c.packing is not Packing.INDEXER}
    return Layout(tuple(planes), page_tokens, page_count, split, whole_pages, place, layers)


def split_name(name: str) -> tuple[str, int]:
    """Layers are matched by vLLM's names, which do not depend on how a model is cut into stages."""
    number = re.search(r"(?<![^.])\d+(?![^.])", name)
    if number is None:
        return name, 0
    return f"{name[: number.start()]}*{name[number.end() :]}", int(number[0])


def _row_planes(cache: LayerCache) -> list[Plane]:
    _, heads, tokens, row_bytes = cache.shape
    if cache.packing is Packing.ROWS:
        return [_plane(cache, "rows", cache.heads, 0, row_bytes, token_stride=cache.strides[2])]

    if heads != 1 or not _is_dense(cache, [2]):
        raise UnsupportedError(f"{cache.name}: an indexer with {_geometry(cache)}")
    key, scale = INDEX_KEY_BYTES, INDEX_SCALE_BYTES
    return [
        _plane(cache, "index_keys", 1, 0, key, token_stride=key),
        _plane(cache, "index_scales", 1, tokens * key, scale, token_stride=scale),
    ]


def _whole_page_plane(cache: LayerCache, place: Place) -> Plane:
    _, heads, tokens, row_bytes = cache.shape
    if cache.packing is not Packing.OPAQUE and _is_dense(cache, [2]):
        return _plane(cache, "head_pages", cache.heads, 0, tokens * row_bytes)
    if not _is_dense(cache, [1, 2]):
        problem = f"{_geometry(cache)} scatters a page whose order is its kernel's own"
        raise UnsupportedError(f"{cache.name}: {problem}; set VLLM_KV_CACHE_LAYOUT=LBHNC")
    # A rank's page counts as one head, so ranks pair up only with those that have the same heads.
    shards = min(cache.heads, place.tp_size)
    return _plane(cache, "pages", shards, 0, heads * tokens * row_bytes)


def _plane(
    cache: LayerCache, part: str, heads: int, offset: int, row_bytes: int, token_stride: int = 0
) -> Plane:
    name, layer = split_name(cache.name)
    return Plane(
        name=f"{name}/{part}",
        layer=layer,
        heads=heads,
        base=cache.address + offset,
        row_bytes=row_bytes,
        page_stride=cache.strides[0],
        head_stride=cache.strides[1],
        token_stride=token_stride,
        optional=cache.is_draft,
    )


def _is_dense(cache: LayerCache, axes: Sequence[int]) -> bool:
    """Whether those axes and the content fill one run of bytes, in any order."""
    run = cache.shape[3]
    for axis in sorted(axes, key=lambda axis: cache.strides[axis]):
        if cache.shape[axis] > 1 and cache.strides[axis] != run:
            return False
        run *= cache.shape[axis]
    return True


def _geometry(cache: LayerCache) -> str:
    return f"shape {list(cache.shape)} with strides {list(cache.strides)}"
