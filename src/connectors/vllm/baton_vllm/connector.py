"""The class that vLLM loads: once in its scheduler, and once in each worker."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from vllm import envs
from vllm.config import KVTransferConfig, VllmConfig, get_current_vllm_config_or_none
from vllm.config.kv_transfer import KVCacheAccess
from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorBase_V1,
    KVConnectorHandshakeMetadata,
    KVConnectorMetadata,
    KVConnectorRole,
    KVConnectorTransferResults,
    SupportsHMA,
)
from vllm.platforms import current_platform
from vllm.utils.vmm_driver import MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, vmm_unavailable_reason
from vllm.v1.core.kv_cache_manager import KVCacheBlocks
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.metrics.cache_hit_source import CacheHitSource
from vllm.v1.outputs import KVConnectorOutput
from vllm.v1.request import Request

from baton_vllm.caches import RankCache, make_fence, movable_groups
from baton_vllm.inbox import Inbox
from baton_vllm.library import Library, Options, Pool, Receiver, Sender
from baton_vllm.logs import log
from baton_vllm.memory import engine_settings, make_room
from baton_vllm.notices import Announcer, Listener
from baton_vllm.orders import Orders
from baton_vllm.outbox import Outbox
from baton_vllm.scheduling import DecodeScheduling, PrefillScheduling
from baton_vllm.settings import Settings, SettingsError
from baton_vllm.ticket import RELEASE_KEY, Peer, Source, Ticket


@dataclass
class StepOrders(KVConnectorMetadata):
    orders: Orders


@dataclass
class SenderAddress(KVConnectorHandshakeMetadata):
    peer: Peer
    groups: tuple[int, ...]  # that it has layers of


class BatonConnector(KVConnectorBase_V1, SupportsHMA):
    _cache_hit_source = CacheHitSource.P2P

    def __init__(
        self, vllm_config: VllmConfig, role: KVConnectorRole, kv_cache_config: KVCacheConfig
    ) -> None:
        super().__init__(vllm_config, role, kv_cache_config)
        self._settings = engine_settings(vllm_config, self._kv_transfer_config)
        if "-" in self._settings.transport:
            log.info("BatonConnector keeps to the safe transports: %s", self._settings.transport)
        self._groups = movable_groups(vllm_config, kv_cache_config)
        self._resources = contextlib.ExitStack()

        # In the scheduler.
        listener = None
        if role is KVConnectorRole.SCHEDULER and self._kv_transfer_config.is_kv_consumer:
            listener = Listener(self._library, self._options)
            self._resources.callback(listener.close)
        recomputes = self._kv_transfer_config.kv_load_failure_policy == "recompute"
        self._decode = DecodeScheduling(self._groups, listener, recomputes)
        self._prefill: PrefillScheduling | None = None

        # In a worker.
        self._outbox: Outbox | None = None
        self._inbox: Inbox | None = None

    @cached_property
    def _library(self) -> Library:
        return Library(self._settings.library)

    @cached_property
    def _options(self) -> Options:
        return Options.of(self._settings, self._settings.read_secret())

    # ---- Before vLLM allocates its cache ----

    @classmethod
    def kv_cache_access(cls, kv_transfer_config: KVTransferConfig) -> KVCacheAccess:
        settings = Settings.read(kv_transfer_config.kv_connector_extra_config)
        access = KVCacheAccess.IN_PROCESS
        if not current_platform.is_cuda():
            return access
        # Decode reads prefill's cache, and shows nobody its own.
        exports = settings.may_use("ipc") and kv_transfer_config.is_kv_producer
        if exports or settings.may_use("fabric"):
            access |= KVCacheAccess.REGISTERS
        if exports and _can_export_files():
            access |= KVCacheAccess.EXPORTS_FD
        return access

    @classmethod
    def supports_sleep_mode(cls, kv_transfer_config: KVTransferConfig) -> bool:
        """A peer or a network card would keep the memory that sleep is to free."""
        settings = Settings.read(kv_transfer_config.kv_connector_extra_config)
        return settings.transport == "auto" or not cls.kv_cache_access(kv_transfer_config)

    # ---- The scheduler ----

    def set_xfer_handshake_metadata_pp_aware(
        self, metadata: Mapping[tuple[int, int], SenderAddress]
    ) -> None:
        # A consumer's workers have no address, and vLLM tells a producer's again after a sleep.
        if not metadata or self._prefill:
            return
        senders = [metadata[stage_and_rank] for stage_and_rank in sorted(metadata)]
        sources = tuple(
            Source(group.kind, tuple(r for r, each in enumerate(senders) if index in each.groups))
            for index, group in enumerate(self._groups)
        )
        peers = tuple(sender.peer for sender in senders)
        blank = Ticket(0, 0, self._settings.lease_seconds, peers, sources)
        self._prefill = PrefillScheduling(
            self._vllm_config, self._groups, self._kv_cache_manager, blank, self._make_announcer()
        )

    def _make_announcer(self) -> Announcer | None:
        settings = self._settings
        if not settings.overlap:
            return None
        if self._kv_transfer_config.enable_kv_checksum:
            log.info("BatonConnector does not overlap with prefill, since checksums come after it")
            return None
        if settings.port and not settings.notice_port:
            # Fixed ports suggest a firewall, which would not let decode reach a free one.
            log.info("BatonConnector does not overlap with prefill, since notice_port is not set")
            return None
        port = settings.notice_port_of(self._vllm_config.parallel_config.data_parallel_index)
        announcer = Announcer(self._library, Peer(self._host(), port), self._options)
        self._resources.callback(announcer.close)
        log.info("BatonConnector announces its tickets at %s:%d", *announcer.address)
        return announcer

    def on_new_request(self, request: Request) -> None:
        params = request.kv_transfer_params
        if not isinstance(params, dict):
            return
        if RELEASE_KEY in params:
            if self._prefill:
                self._prefill.release(request, params[RELEASE_KEY])
        elif params.get("do_remote_prefill"):
            self._decode.admit(request, params)
        elif params.get("do_remote_decode"):
            if self._prefill:
                self._prefill.admit(request, params)
            else:
                log.error("%s: no cache is kept, since kv_role is kv_consumer", request.request_id)

    def may_load_async(self, request: Request) -> bool:
        return self._decode.is_waiting(request.request_id)

    def get_num_new_matched_tokens(
        self, request: Request, num_computed_tokens: int
    ) -> tuple[int | None, bool]:
        tokens = self._decode.match(request.request_id, num_computed_tokens)
        return tokens, bool(tokens)

    def get_loaded_kv_cache_group_ids(self, request: Request) -> tuple[int, ...]:
        """vLLM would zero any other group's blocks, while the library writes to them."""
        return tuple(range(len(self._groups)))

    def update_state_after_alloc(
        self, request: Request, blocks: KVCacheBlocks, num_external_tokens: int
    ) -> None:
        self._decode.load(request.request_id, num_external_tokens, blocks)

    def build_connector_meta(self, scheduler_output: SchedulerOutput) -> StepOrders:
        orders = Orders()
        if self._prefill:
            self._prefill.write_orders(scheduler_output, orders)
        self._decode.write_orders(orders)
        return StepOrders(orders)

    def request_finished(
        self, request: Request, block_ids: object
    ) -> tuple[bool, dict[str, Any] | None]:
        self._decode.drop(request.request_id, "decode's request ended before it was scheduled")
        params = self._prefill.finish(request) if self._prefill else None
        return params is not None, params

    request_finished_all_groups = request_finished

    def update_connector_output(self, connector_output: KVConnectorOutput) -> None:
        for request_id in connector_output.finished_sending or ():
            if self._prefill:
                self._prefill.on_sent(request_id)

    # ---- A worker ----

    @property
    def supports_transfer_polling(self) -> bool:
        return True

    def register_kv_caches(self, kv_caches: dict[str, torch.Tensor]) -> None:
        config, transfer = self._vllm_config, self._kv_transfer_config
        cache = RankCache(config, self._kv_cache_config, self._groups, kv_caches)
        # The library has only the tensors' addresses, so they must outlive it.
        self._resources.callback(dict(kv_caches).clear)
        make_room(config, transfer, cache.device)
        pools = {index: self._open_pool(cache, index) for index in cache.layouts}

        # A producer has an inbox only to report the loads that it refuses.
        receiver = Receiver(self._library, self._options)
        zero = cache.zero_tails if self._kv_cache_config.needs_kv_cache_zeroing else None
        self._inbox = Inbox(receiver, pools, cache.place.index == 0, zero)
        self._resources.callback(self._inbox.close)
        if transfer.is_kv_consumer:
            for pool in pools.values():
                receiver.prepare(pool)

        if transfer.is_kv_producer:
            parallel = config.parallel_config
            rank = parallel.data_parallel_index * parallel.world_size + cache.place.index
            address = Peer(self._host(), self._settings.port_of(rank))
            sender = Sender(self._library, address, self._options)
            self._outbox = Outbox(sender, pools, make_fence(cache.device))
            self._resources.callback(self._outbox.close)
            for pool in pools.values():
                sender.prepare(pool)
            log.info("BatonConnector offers its cache at %s:%d", *sender.address)

    def _open_pool(self, cache: RankCache, group: int) -> Pool:
        layout, model = cache.layouts[group], self._settings.model or _weights(self._vllm_config)
        pool = Pool(self._library, layout, model, cache.formats[group], cache.cuda_device)
        self._resources.callback(pool.close)
        log.info(
            "BatonConnector moves %d planes %s, in pages of %d tokens, for %s",
            len(layout.planes),
            "by whole pages" if layout.whole_pages else "by token",
            layout.page_tokens,
            self._groups[group].kind,
        )
        return pool

    def _host(self) -> str:
        host: str = self._settings.host or envs.VLLM_HOST_IP
        if host in ("", "0.0.0.0", "::"):
            problem = "set it, or VLLM_HOST_IP, to the address at which decode reaches this host"
            raise SettingsError("host", problem)
        return host

    def get_handshake_metadata(self) -> SenderAddress | None:
        return SenderAddress(self._outbox.address, self._outbox.groups) if self._outbox else None

    def handle_preemptions(self, kv_connector_metadata: StepOrders) -> None:
        """vLLM calls it first in every step."""
        if self._outbox:
            self._outbox.begin_step(kv_connector_metadata.orders)

    def start_load_kv(self, forward_context: object, **kwargs: object) -> None:
        if self._inbox:
            self._inbox.carry_out(self._get_connector_metadata().orders)

    def wait_for_layer_load(self, layer_name: str) -> None:
        """A request runs only once all its layers are there."""

    def save_kv_layer(self, layer_name: str, *args: object, **kwargs: object) -> None:
        # With micro-batches, a call covers only some of the step's tokens.
        if self._outbox and not self._vllm_config.parallel_config.use_ubatching:
            self._outbox.on_layer(layer_name)

    def wait_for_save(self) -> None:
        if self._outbox:
            self._outbox.end_step()

    def get_transfer_results(self, finished_req_ids: set[str]) -> KVConnectorTransferResults:
        results = KVConnectorTransferResults()
        if self._outbox:
            results.finished_sending = self._outbox.take_finished()
        if self._inbox:
            self._inbox.abort(finished_req_ids)
            results.finished_recving, results.failed_recving = self._inbox.take_finished()
        return results

    def shutdown(self) -> None:
        self._outbox = self._inbox = None
        self._resources.close()


def _can_export_files() -> bool:
    """Only a worker knows, and vLLM asks there again as it allocates.

    Told so any earlier, vLLM would stop wherever it cannot use its extensible cache. Any other
    cache comes from cudaMalloc, which the library exports with no help.
    """
    config = get_current_vllm_config_or_none()
    if config is None or config.model_config is None or config.model_config.enable_sleep_mode:
        return False
    if not config.cache_config.enable_extensible_kv_cache:
        return False
    return vmm_unavailable_reason(MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) is None


def _weights(config: VllmConfig) -> str:
    model = config.model_config
    name = f"{model.model}@{model.revision}" if model.revision else str(model.model)
    return f"{name} as {model.quantization}" if model.quantization else name
