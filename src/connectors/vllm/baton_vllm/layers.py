"""Tells, from vLLM's calls after each attention layer, which layers of a step are final."""

from collections.abc import Mapping

from baton_vllm.groups import blocks_for

# Each mark costs an event on the device, and a message on each link.
MARKS_PER_STEP = 8


class LayerProgress:
    """For one step. `layers` has the numbers of a pool's attention layers, by name.

    A layer that vLLM does not report, or that runs out of order as a drafter's does, holds back
    itself and all above it. Under a full CUDA graph that is every layer.
    """

    def __init__(self, layers: Mapping[str, int]) -> None:
        self._to_come = dict(sorted(layers.items(), key=lambda layer: layer[1]))
        self._marked = min(layers.values(), default=0)
        span = max(layers.values(), default=0) + 1 - self._marked
        self._stride = blocks_for(span, MARKS_PER_STEP)

    def advance(self, name: str) -> int | None:
        """The number below which all layers are final, if that is worth a mark."""
        number = self._to_come.pop(name, None)
        if number is None:
            return None
        # Not this layer itself, whose other caches may still be written on another stream.
        final = min(number, next(iter(self._to_come.values()), number))
        if final < self._marked + self._stride:
            return None
        self._marked = final
        return final
