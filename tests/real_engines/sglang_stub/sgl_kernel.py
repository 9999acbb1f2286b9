"""Stands in for SGLang's compiled kernels, which it imports even where it runs plain torch."""

import numpy as np
import torch


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def missing(*args, **kwargs):
        raise NotImplementedError(f"the stub has no sgl_kernel.{name}")

    return missing


def rotate(words, bits):
    return words << bits | words >> (32 - bits)


@torch.library.custom_op("sgl_kernel::murmur_hash32_cpu", mutates_args=())
def murmur_hash32(seeds: torch.Tensor, positions: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    """MurmurHash3 of (seed, position, id): the noise of seeded sampling, one row a request."""
    seeds, positions = seeds.numpy()[:, None], positions.numpy()[:, None]
    state = np.zeros((len(seeds), len(ids)), np.uint32)
    for word in seeds, seeds >> 32, positions, ids.numpy():
        state ^= rotate(word.astype(np.uint32) * 0xCC9E2D51, 15) * 0x1B873593
        state = rotate(state, 13) * 5 + 0xE6546B64
    state ^= 16
    state = (state ^ state >> 16) * 0x85EBCA6B
    state = (state ^ state >> 13) * 0xC2B2AE35
    return torch.from_numpy(state ^ state >> 16)


# The processor for Qwen's images imports Qwen3.5, which looks these up and is never run.
for unused in [
    "fused_sigmoid_mul",
    "fused_qk_gemma_rmsnorm",
    "fused_qk_gemma_rmsnorm_with_gate",
    "fused_qkvzba_split_reshape_cat_contiguous",
]:
    torch.library.define(f"sgl_kernel::{unused}_cpu", "() -> ()")
