"""A rank's cache in host memory, laid out as vLLM would, and read without the connector."""

import ctypes
import itertools
import math
import random
from dataclasses import dataclass, field, replace

from baton_vllm.groups import Group, Keeps
from baton_vllm.layout import LayerCache, Packing, Place, count_heads, describe
from baton_vllm.states import StatePart, describe_states

BLOCKS = 24
CHANNELS = 96
UNTOUCHED = 0xEE


@dataclass(frozen=True)
class Kind:
    """One cache that each layer has."""

    name: str
    heads: int
    row_bytes: int
    packing: Packing


GQA = [Kind("attn", 4, 32, Packing.ROWS)]
CPU = [Kind("attn", 4, 32, Packing.HEAD_PAGES)]
OPAQUE = [Kind("attn", 4, 32, Packing.OPAQUE)]
V32 = [Kind("attn", 1, 656, Packing.ROWS), Kind("indexer.k_cache", 1, 132, Packing.INDEXER)]


@dataclass(frozen=True)
class Shape:
    kinds: list[Kind] = field(default_factory=lambda: GQA)
    tp: int = 1
    pp: int = 1
    block_size: int = 16
    page_tokens: int = 16
    order: str = "BHN"  # of blocks, heads and tokens in memory
    layers: int = 3
    groups: tuple = (None,)  # which the layers take in turn. None is full attention

    def cache_groups(self):
        return [group or Group(Keeps.ALL, self.block_size) for group in self.groups]

    def places(self):
        return [Place(r, self.tp, s, self.pp) for s in range(self.pp) for r in range(self.tp)]


def row_of(seed, kind, layer, head, token):
    return random.Random(f"{seed} {kind.name} {layer} {head} {token}").randbytes(kind.row_bytes)


class HostLayer:
    def __init__(self, shape, place, kind, layer):
        self.shape, self.kind, self.layer = shape, kind, layer
        first = place.tp_rank * kind.heads // shape.tp
        self.heads = range(first, first + max(1, kind.heads // shape.tp))
        pages = BLOCKS * shape.block_size // shape.page_tokens
        sizes = {"B": pages, "H": len(self.heads), "N": shape.page_tokens}
        self.strides = {
            axis: kind.row_bytes * math.prod(sizes[inner] for inner in shape.order[at + 1 :])
            for at, axis in enumerate(shape.order)
        }
        self.memory = bytearray([UNTOUCHED]) * (math.prod(sizes.values()) * kind.row_bytes)
        self.cache = LayerCache(
            name=f"model.layers.{layer}.self_attn.{kind.name}",
            address=ctypes.addressof(ctypes.c_char.from_buffer(self.memory)),
            shape=(*sizes.values(), kind.row_bytes),
            strides=(*(self.strides[axis] for axis in "BHN"), 1),
            packing=kind.packing,
            heads=count_heads(len(self.heads), kind.heads, shape.tp),
        )

    def runs(self, blocks, head, token):
        """Where the kernel keeps the bytes of a row."""
        block, within = divmod(token, self.shape.block_size)
        page, slot = divmod(blocks[block] * self.shape.block_size + within, self.shape.page_tokens)
        start = page * self.strides["B"] + self.heads.index(head) * self.strides["H"]
        row = self.kind.row_bytes
        if self.kind.packing is Packing.ROWS:
            start += slot * self.strides["N"]
            return [slice(start, start + row)]
        # The first part of every token's row, and then the second: K and V, or keys and scales.
        first = 128 if self.kind.packing is Packing.INDEXER else row // 2
        a = start + slot * first
        b = start + self.shape.page_tokens * first + slot * (row - first)
        return [slice(a, a + first), slice(b, b + row - first)]

    def write(self, memory, seed, blocks, tokens):
        for head, token in itertools.product(self.heads, tokens):
            row = row_of(seed, self.kind, self.layer, head, token)
            for run in self.runs(blocks, head, token):
                memory[run], row = row[: run.stop - run.start], row[run.stop - run.start :]


class HostState:
    """A convolution of CHANNELS, each with three states of two bytes."""

    def __init__(self, shape, place, layer):
        self.layer, share = layer, CHANNELS // shape.tp
        self.channels = range(place.tp_rank * share, (place.tp_rank + 1) * share)
        self.page = 6 * share + 10
        self.strides = (6, 2) if shape.order == "BHN" else (2, 2 * share)
        self.memory = bytearray([UNTOUCHED]) * (BLOCKS * self.page)
        address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        geometry = (BLOCKS, share, 3, 2), (self.page, *self.strides, 1)
        self.cache = StatePart(f"model.layers.{layer}.mixer", "conv", address, *geometry)
        self.block_size = shape.block_size

    def write(self, memory, seed, blocks, tokens):
        """The state after the last of `tokens`."""
        for (at, channel), n in itertools.product(
            enumerate(self.channels), range(3 if tokens else 0)
        ):
            start = blocks[tokens[-1] // self.block_size] * self.page
            start += at * self.strides[0] + n * self.strides[1]
            name = f"{seed} {self.layer} {channel} {n} {tokens[-1]}"
            memory[start : start + 2] = random.Random(name).randbytes(2)


class HostCache:
    """A rank's layers of one cache group."""

    def __init__(self, shape, place, group):
        def stage_of(layer):
            return layer * shape.pp // shape.layers

        self.group = shape.cache_groups()[group]
        numbers = range(group, shape.layers, len(shape.groups))
        stages = sorted({stage_of(layer) for layer in numbers})
        own = [layer for layer in numbers if stage_of(layer) == place.stage]
        self.layers, self.layout = [], None
        if not own:
            return
        place = replace(place, stage=stages.index(place.stage), stages=len(stages))
        size = self.group.block_size
        if size != shape.block_size:
            shape = replace(shape, block_size=size, page_tokens=size)
        if self.group.keeps is Keeps.STATE:
            self.layers = [HostState(shape, place, n) for n in own]
            self.layout = describe_states([layer.cache for layer in self.layers], place)
        else:
            self.layers = [HostLayer(shape, place, kind, n) for n in own for kind in shape.kinds]
            self.layout = describe([layer.cache for layer in self.layers], size, place)

    def write(self, seed, blocks, tokens):
        for layer in self.layers:
            layer.write(layer.memory, seed, blocks, tokens)

    def holds_only(self, seed, blocks, tokens, layers=None):
        """Those tokens are where they belong, and no other byte was written."""
        for layer in self.layers:
            expected = bytearray([UNTOUCHED]) * len(layer.memory)
            if layers is None or layer.layer in layers:
                layer.write(expected, seed, blocks, tokens)
            if layer.memory != expected:
                return False
        return True
