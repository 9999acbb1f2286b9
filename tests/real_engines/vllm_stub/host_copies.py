"""Lets vLLM's offloading run without a GPU. Only the copy to and from host memory is replaced."""

import ctypes

from vllm.v1.kv_offload.base import TransferResult
from vllm.v1.kv_offload.cpu import gpu_worker, spec


class Copier:
    """Copies at once, in one direction. It takes one cache group, and chunks of one block."""

    def __init__(self, cpu_tensors, blocks_per_chunk, layer_refs_per_group, gpu_to_cpu, **_):
        assert blocks_per_chunk == 1
        (layers,) = layer_refs_per_group
        self._tensors = [cpu_tensors[layer.tensor_idx] for layer in layers]
        self._stores = gpu_to_cpu
        self._finished = []

    def transfer_async(self, job_id, device, host):
        rows = [tensor[chunk].data_ptr() for tensor in self._tensors for chunk in host.block_ids]
        for row, page, size in zip(rows, device.ptrs.tolist(), device.sizes.tolist(), strict=True):
            ctypes.memmove(*((row, page) if self._stores else (page, row)), size)
        self._finished.append(TransferResult(job_id, success=True))
        return True

    def get_finished(self):
        finished, self._finished = self._finished, []
        return finished

    def wait(self, job_ids):
        pass

    def shutdown(self):
        pass


def install():
    gpu_worker.SingleDirectionOffloadingHandler = Copier
    # All that get_worker adds is the refusal of other platforms.
    spec.CPUOffloadingSpec.get_worker = lambda self, caches: self.create_worker(caches)
