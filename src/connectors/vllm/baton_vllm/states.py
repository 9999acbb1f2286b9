"""Describes a rank's recurrent states to the library, as planes whose pages hold one token."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from baton_vllm.layout import Layout, Place, Plane, UnsupportedError, split_name

# A convolution has thousands of channels of a few bytes each. They move in at most so many runs,
# which tensor-parallel sizes up to that can still share out.
RUNS = 16


@dataclass(frozen=True)
class StatePart:
    """One of vLLM's views [blocks, heads, states, bytes], whose heads the ranks share out."""

    layer_name: str
    name: str
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    max_shards: int | None = None  # more ranks than that hold copies
    is_draft: bool = False


def describe_states(parts: Sequence[StatePart], place: Place) -> Layout:
    planes = tuple(plane for part in parts for plane in _state_planes(part, place.tp_size))
    return Layout(planes, 1, parts[0].shape[0], 1, False, place)


def _state_planes(part: StatePart, tp_size: int) -> list[Plane]:
    _, heads, states, content = part.shape
    _, head_stride, state_stride, content_stride = part.strides
    runs = part.max_shards or math.lcm(math.gcd(heads * tp_size, RUNS), tp_size)
    own_runs = max(1, runs // tp_size)

    if (states == 1 or state_stride == content) and (heads == 1 or head_stride == states * content):
        offsets, head_bytes = {"": 0}, states * content
    else:  # Each state has all its heads.
        offsets = {f"/{n} of {states}": n * state_stride for n in range(states)}
        head_bytes = content
    is_dense = (heads == 1 or head_stride == head_bytes) and (content == 1 or content_stride == 1)
    if not is_dense or heads % own_runs != 0:
        geometry = f"shape {list(part.shape)} with strides {list(part.strides)}"
        raise UnsupportedError(f"{part.layer_name}: its state {part.name} has {geometry}")

    name, layer = split_name(part.layer_name)
    run_bytes = heads // own_runs * head_bytes
    return [
        Plane(
            name=f"{name}/{part.name}{suffix}",
            layer=layer,
            heads=runs,
            base=part.address + offset,
            row_bytes=run_bytes,
            page_stride=part.strides[0],
            head_stride=run_bytes,
            token_stride=run_bytes,
            optional=part.is_draft,
        )
        for suffix, offset in offsets.items()
    ]
