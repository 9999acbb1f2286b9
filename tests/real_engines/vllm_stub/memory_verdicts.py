"""Prints, as JSON, what BatonConnector asks of a GPU's memory. The CUDA calls are only recorded."""

import json
import sys
from types import SimpleNamespace
from unittest import mock

import torch
from vllm.config import CacheConfig, KVTransferConfig, VllmConfig
from vllm.platforms import current_platform

from baton_vllm import connector, memory
from baton_vllm.budget import BudgetError

GPU = torch.device("cuda:0")
calls = []


class Runtime:
    def cudaMalloc(self, size):
        calls.append(["malloc", size])
        return size

    def cudaFree(self, pointer):
        calls.append(["free", pointer])


def transfer(role, **settings):
    return KVTransferConfig(
        kv_connector="BatonConnector",
        kv_connector_module_path="baton_vllm",
        kv_role=role,
        kv_connector_extra_config={"secret_file": "unread", "library": sys.argv[1], **settings},
    )


def vllm_config(**fields):
    return SimpleNamespace(
        model_config=SimpleNamespace(enable_sleep_mode=False),
        parallel_config=SimpleNamespace(world_size_across_dp=1),
        **fields,
    )


def start_worker(role, reserves):
    cache = SimpleNamespace(resolved_gpu_memory_utilization=1.0, kv_cache_memory_bytes=None)
    config = vllm_config(kv_transfer_config=transfer(role), cache_config=cache)
    if reserves:
        memory.ReserveMemory.init_worker_extension(SimpleNamespace(vllm_config=config, device=GPU))
    try:
        memory.make_room(config, config.kv_transfer_config, GPU)
    except BudgetError as error:
        return str(error)
    return None


def start_two_connectors():
    children = [transfer("kv_consumer"), transfer("kv_both")]
    keys = ["kv_connector", "kv_role", "kv_connector_extra_config"]
    listed = [{key: getattr(child, key) for key in keys} for child in children]
    multi = KVTransferConfig(
        kv_connector="MultiConnector",
        kv_role="kv_both",
        kv_connector_extra_config={"connectors": listed},
    )
    config = vllm_config(kv_transfer_config=multi)
    memory.ReserveMemory.init_worker_extension(SimpleNamespace(vllm_config=config, device=GPU))
    for child in children:
        memory.make_room(config, child, GPU)


def access(role, **settings):
    return [flag.name for flag in transfer(role, **settings).kv_cache_access()]


def access_in_worker(role, *, extensible=True, sleeps=False, no_export=None, **settings):
    config = SimpleNamespace(
        model_config=SimpleNamespace(enable_sleep_mode=sleeps),
        parallel_config=SimpleNamespace(world_size_across_dp=1),
        cache_config=SimpleNamespace(enable_extensible_kv_cache=extensible),
    )
    with (
        mock.patch.object(connector, "get_current_vllm_config_or_none", return_value=config),
        mock.patch.object(connector, "vmm_unavailable_reason", return_value=no_export),
    ):
        return access(role, **settings)


def is_extensible(elastic=False, **flags):
    """vLLM's own verdict on a prefill's flags. It raises where it would not start."""
    config = SimpleNamespace(
        kv_transfer_config=transfer("kv_producer"),
        cache_config=CacheConfig(**flags),
        parallel_config=SimpleNamespace(enable_elastic_ep=elastic),
    )
    with mock.patch.object(current_platform, "is_cuda_alike", return_value=True):
        VllmConfig._resolve_extensible_kv_cache(config)
    return config.cache_config.enable_extensible_kv_cache


with (
    mock.patch.object(memory, "CudaRTLibrary", Runtime),
    mock.patch.object(torch.cuda, "mem_get_info", return_value=(4 << 30, 80 << 30)),
    mock.patch.object(connector, "current_platform", SimpleNamespace(is_cuda=lambda: True)),
):
    for role in ("kv_consumer", "kv_both"):
        assert start_worker(role, reserves=True) is None
    start_two_connectors()
    verdicts = {
        "calls": calls,
        "unreserved": start_worker("kv_producer", reserves=False),
        "extensible": [is_extensible(), is_extensible(enable_extensible_kv_cache=True)],
        "not extensible": [
            is_extensible(kv_cache_memory_bytes=1 << 30),
            is_extensible(num_gpu_blocks_override=9),
            is_extensible(enable_extensible_kv_cache=False),
            is_extensible(elastic=True),
        ],
        "producer": access_in_worker("kv_producer"),
        "unexported": [
            access("kv_producer", transport="ipc,tcp"),
            access_in_worker("kv_consumer"),
            access_in_worker("kv_producer", extensible=False),
            access_in_worker("kv_producer", sleeps=True),
            access_in_worker("kv_producer", no_export="not supported"),
        ],
        "staged": access_in_worker("kv_producer", transport="nccl,tcp"),
        "sleeps": [
            connector.BatonConnector.supports_sleep_mode(transfer("kv_producer", transport=names))
            for names in ("auto", "nccl,tcp", "ipc,tcp")
        ],
    }
print(json.dumps(verdicts))
