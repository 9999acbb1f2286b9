"""Keeps GPU memory for the library while vLLM sizes its cache.

vLLM creates a connector only after that. The one hook that runs in a worker before it is a worker
extension's, so that holds a placeholder, which the connector frees to make room for the real thing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from vllm.config import KVTransferConfig, VllmConfig
from vllm.distributed.device_communicators.cuda_wrapper import CudaRTLibrary

from baton_vllm.budget import Budget, check_budget
from baton_vllm.library import Library, Options
from baton_vllm.logs import log
from baton_vllm.settings import Settings

# One for each connector, in the order in which vLLM creates them.
_free_placeholders: list[Callable[[], None]] = []


class ReserveMemory:
    """For `--worker-extension-cls`. vLLM makes it a base class of its worker."""

    def init_worker_extension(self: Any) -> None:
        for transfer in _connectors(self.vllm_config.kv_transfer_config):
            needed = needed_bytes(self.vllm_config, transfer)
            if self.device.type != "cuda":
                continue
            # Outside torch, or vLLM would let torch's allocator grow into it once it is freed.
            runtime = CudaRTLibrary()
            _free_placeholders.append(partial(runtime.cudaFree, runtime.cudaMalloc(needed)))
            log.info("BatonConnector has reserved %d MiB of the GPU", needed >> 20)


def engine_settings(config: VllmConfig, transfer: KVTransferConfig) -> Settings:
    return Settings.read(transfer.kv_connector_extra_config).for_engine(
        sleeps=config.model_config.enable_sleep_mode,
        spans_gpus=config.parallel_config.world_size_across_dp > 1,
    )


def needed_bytes(config: VllmConfig, transfer: KVTransferConfig) -> int:
    settings = engine_settings(config, transfer)
    ends = transfer.is_kv_producer + transfer.is_kv_consumer
    return int(ends * Library(settings.library).device_bytes(Options.of(settings, secret=b"")))


def make_room(config: VllmConfig, transfer: KVTransferConfig, device: torch.device) -> None:
    """Just before the library allocates. Raises if nothing was reserved and nothing is left."""
    if _free_placeholders:
        _free_placeholders.pop(0)()
    elif device.type == "cuda":
        cache = config.cache_config
        free, total = torch.cuda.mem_get_info(device)
        share = cache.resolved_gpu_memory_utilization
        budget = Budget(total, free, share, cache.kv_cache_memory_bytes)
        check_budget(budget, needed_bytes(config, transfer))


def _connectors(transfer: KVTransferConfig | None) -> list[KVTransferConfig]:
    """Those that are ours, also inside a MultiConnector."""
    if transfer is None:
        return []
    if transfer.kv_connector == "MultiConnector":
        children = transfer.kv_connector_extra_config.get("connectors", [])
        return [ours for child in children for ours in _connectors(KVTransferConfig(**child))]
    return [transfer] if transfer.kv_connector == "BatonConnector" else []
