"""Lets vLLM's offloading run without a GPU. Only the copy to and from host memory is replaced."""

import ctypes

import numpy as np
from vllm.platforms import PlatformEnum
from vllm.v1.kv_offload.cpu.engines.base import CopyBatch, CopyEngine, CopyStream
from vllm.v1.kv_offload.cpu.platforms.base import DeviceRuntime, RuntimeCapabilities
from vllm.v1.kv_offload.cpu.platforms.factory import DeviceRuntimeFactory


class Stream(CopyStream):
    """It copies at once, so there is never anything to wait for."""

    def submit(self, batch, num_ops):
        columns = [batch.dst_ptrs, batch.src_ptrs, batch.sizes]
        for copy in zip(*(column[:num_ops].tolist() for column in columns), strict=True):
            ctypes.memmove(*copy)

    def done(self):
        return True

    def _nothing(self, *_):
        return None

    wait_for = wait_for_compute = make_compute_wait = _nothing
    abort = synchronize = elapsed_seconds = _nothing


class Engine(CopyEngine):
    def new_stream(self):
        return Stream()

    def new_batch(self, num_ops):
        sources, targets, sizes = np.empty((3, num_ops), np.uint64)
        return CopyBatch(src_ptrs=sources, dst_ptrs=targets, sizes=sizes, payload=None)


class Runtime(DeviceRuntime):
    capabilities = RuntimeCapabilities(cpu_offload=True, shared_region=True)

    def create_copy_engine(self, **_):
        return Engine()


def install():
    DeviceRuntimeFactory.register(PlatformEnum.CPU, __name__, "Runtime")
