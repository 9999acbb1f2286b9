"""Whether a GPU has room for the library's own buffers beside vLLM's cache."""

import math
from dataclasses import dataclass

EXTENSION_FLAG = "--worker-extension-cls baton_vllm.ReserveMemory"


class BudgetError(ValueError):
    pass


@dataclass(frozen=True)
class Budget:
    """Of a GPU whose cache vLLM has allocated."""

    total_bytes: int
    free_bytes: int
    utilization: float
    cache_bytes: int | None  # --kv-cache-memory-bytes, which overrides the utilization


def check_budget(budget: Budget, needed: int) -> None:
    """For a server that reserved nothing. What is free within vLLM's share is for activations."""
    if budget.cache_bytes is not None:
        if budget.free_bytes >= needed:
            return
        flag = f"--kv-cache-memory-bytes {budget.cache_bytes - (needed - budget.free_bytes)}"
        remedy = f"{flag} or less"
    else:
        most = math.floor((1 - needed / budget.total_bytes) * 1000) / 1000
        if budget.utilization <= most:
            return
        remedy = f"{EXTENSION_FLAG}, or with --gpu-memory-utilization {most} or less"
    need = f"BatonConnector needs {math.ceil(needed / 2**20)} MiB of each GPU"
    raise BudgetError(f"{need}, which vLLM has not left it; start vLLM with {remedy}")
