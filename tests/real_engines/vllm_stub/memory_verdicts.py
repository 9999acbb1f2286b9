"""Prints, as JSON, what BatonConnector asks of a GPU's memory. The CUDA calls are only recorded."""

import json
import sys
from types import SimpleNamespace
from unittest import mock

import torch
from vllm.config import KVTransferConfig

from baton_vllm import connector, memory
from baton_vllm.budget import BudgetError

GPU = torch.device("cuda:0")
calls = []


class Runtime:
    def cudaMalloc(self, size):
        calls.append(["malloc", size])

    def cudaFree(self, pointer):
        calls.append(["free"])


def transfer(role, **settings):
    return KVTransferConfig(
        kv_connector="BatonConnector",
        kv_connector_module_path="baton_vllm",
        kv_role=role,
        kv_connector_extra_config={"secret_file": "unread", "library": sys.argv[1], **settings},
    )


def start_worker(role, reserves):
    cache = SimpleNamespace(resolved_gpu_memory_utilization=1.0, kv_cache_memory_bytes=None)
    config = SimpleNamespace(kv_transfer_config=transfer(role), cache_config=cache)
    if reserves:
        memory.ReserveMemory.init_worker_extension(SimpleNamespace(vllm_config=config, device=GPU))
    try:
        memory.make_room(config, config.kv_transfer_config, GPU)
    except BudgetError as error:
        return str(error)
    return None


def access(role, **settings):
    return [flag.name for flag in transfer(role, **settings).kv_cache_access()]


with (
    mock.patch.object(memory, "CudaRTLibrary", Runtime),
    mock.patch.object(torch.cuda, "mem_get_info", return_value=(4 << 30, 80 << 30)),
    mock.patch.object(connector, "current_platform", SimpleNamespace(is_cuda=lambda: True)),
):
    for role in ("kv_consumer", "kv_both"):
        assert start_worker(role, reserves=True) is None
    verdicts = {
        "calls": calls,
        "unreserved": start_worker("kv_producer", reserves=False),
        "producer": access("kv_producer"),
        "consumer": access("kv_consumer"),
        "legacy": access("kv_producer", transport="ipc,tcp", ipc_handles="legacy"),
        "staged": access("kv_producer", transport="nccl,tcp"),
        "sleeps": [
            connector.BatonConnector.supports_sleep_mode(transfer("kv_producer", transport=names))
            for names in ("auto", "nccl,tcp")
        ],
    }
print(json.dumps(verdicts))
