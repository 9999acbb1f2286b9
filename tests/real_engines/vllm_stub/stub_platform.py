"""vLLM's CPU platform without the kernels, which the wheel on PyPI lacks."""

import os
import socket

from vllm.platforms.cpu import CpuPlatform


def keep_tcp_stores_on_their_host():
    """Given no socket, the store that data-parallel ranks meet at listens on every interface."""
    from vllm.distributed import utils

    create = utils.create_tcp_store

    def create_bound(host, port, listen_socket=None, **options):
        if options.get("is_master") and not listen_socket:
            listen_socket = socket.create_server((host, port))
            port = listen_socket.getsockname()[1]
        return create(host, port, listen_socket, **options)

    utils.create_tcp_store = create_bound


class StubPlatform(CpuPlatform):
    @classmethod
    def check_and_update_config(cls, vllm_config):
        """The CPU's own rules would demand Triton and turn asynchronous scheduling off."""
        vllm_config.parallel_config.worker_cls = os.environ.get(
            "STUB_WORKER", "stub_worker.StubWorker"
        )
        keep_tcp_stores_on_their_host()

    @classmethod
    def get_attn_backend_cls(cls, *args, **kwargs):
        return "stub_worker.StubAttention"

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def device_id_to_physical_device_id(cls, device_id):
        """A rank needs no NUMA node of its own."""
        return device_id

    @classmethod
    def discover_numa_topology(cls):
        """Given one, NixlConnector would pin every engine to the same core."""
        return []
