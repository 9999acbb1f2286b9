"""The class that vLLM loads: once in its scheduler, and once in each worker."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from vllm import envs
from vllm.config import VllmConfig
from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorBase_V1,
    KVConnectorHandshakeMetadata,
    KVConnectorMetadata,
    KVConnectorRole,
    KVConnectorTransferResults,
)
from vllm.v1.core.kv_cache_manager import KVCacheBlocks
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.metrics.cache_hit_source import CacheHitSource
from vllm.v1.outputs import KVConnectorOutput
from vllm.v1.request import Request, RequestStatus

from baton_vllm.caches import make_fence, make_pool, movable_group
from baton_vllm.leases import Borrower, Lender
from baton_vllm.library import Library, Options, Receiver, Sender
from baton_vllm.mover import Inbox, Outbox, log
from baton_vllm.orders import Orders
from baton_vllm.settings import Settings, SettingsError
from baton_vllm.ticket import RELEASE_KEY, Peer, Ticket, TicketError, digest_prompt, read_room

COMPLETED = (RequestStatus.FINISHED_LENGTH_CAPPED, RequestStatus.FINISHED_STOPPED)


@dataclass
class StepOrders(KVConnectorMetadata):
    orders: Orders


@dataclass
class SenderAddress(KVConnectorHandshakeMetadata):
    peer: Peer


@dataclass(frozen=True)
class _Prefill:
    request: Request
    tokens: int  # to hand over
    digest: int


class BatonConnector(KVConnectorBase_V1):
    """It does not claim `SupportsHMA`, so vLLM keeps sliding-window layers whole, in one group."""

    _cache_hit_source = CacheHitSource.P2P

    def __init__(
        self, vllm_config: VllmConfig, role: KVConnectorRole, kv_cache_config: KVCacheConfig
    ) -> None:
        super().__init__(vllm_config, role, kv_cache_config)
        self._settings = Settings.read(self._kv_transfer_config.kv_connector_extra_config)
        self._group = movable_group(vllm_config, kv_cache_config)

        # In the scheduler.
        self._lender = Lender(self._group.block_size)
        self._borrower = Borrower(self._group.block_size)
        self._prefills: dict[str, _Prefill] = {}
        self._senders: tuple[Peer, ...] = ()

        # In a worker.
        self._outbox: Outbox | None = None
        self._inbox: Inbox | None = None
        self._resources = contextlib.ExitStack()

    # ---- The scheduler ----

    def set_xfer_handshake_metadata_pp_aware(
        self, metadata: Mapping[tuple[int, int], SenderAddress]
    ) -> None:
        self._senders = tuple(metadata[stage_and_rank].peer for stage_and_rank in sorted(metadata))

    def on_new_request(self, request: Request) -> None:
        params = request.kv_transfer_params
        if not isinstance(params, dict):
            return
        if RELEASE_KEY in params:
            self._release(request, params[RELEASE_KEY])
        elif params.get("do_remote_prefill"):
            self._admit_decode(request, params)
        elif params.get("do_remote_decode"):
            self._admit_prefill(request)

    def _release(self, request: Request, room: object) -> None:
        try:
            self._lender.release(read_room(room))
        except TicketError as error:
            log.warning("%s: nothing is released, since %s", request.request_id, error)

    def _admit_decode(self, request: Request, params: Mapping[str, Any]) -> None:
        request_id, prompt_tokens = request.request_id, request.num_prompt_tokens
        try:
            if not self._kv_transfer_config.is_kv_consumer:
                raise TicketError("this server's kv_role is kv_producer")
            ticket = Ticket.from_params(params)
        except TicketError as error:
            self._borrower.admit_to_fail(request_id, prompt_tokens, str(error))
        else:
            now = time.monotonic()
            self._borrower.admit(request_id, ticket, prompt_tokens, _digest(request), now)

    def _admit_prefill(self, request: Request) -> None:
        if not self._senders:
            log.error("%s: no cache is kept, since kv_role is kv_consumer", request.request_id)
            return
        # A drafter that reads ahead rewrites its cache of the last tokens, so decode computes them.
        tokens = max(1, request.num_prompt_tokens - self._vllm_config.num_reprefillable_tokens)
        self._prefills[request.request_id] = _Prefill(request, tokens, _digest(request))

    def may_load_async(self, request: Request) -> bool:
        return self._borrower.is_waiting(request.request_id)

    def get_num_new_matched_tokens(
        self, request: Request, num_computed_tokens: int
    ) -> tuple[int, bool]:
        tokens = self._borrower.match(request.request_id, num_computed_tokens)
        return tokens, tokens > 0

    def update_state_after_alloc(
        self, request: Request, blocks: KVCacheBlocks, num_external_tokens: int
    ) -> None:
        if self._borrower.is_waiting(request.request_id):
            self._borrower.load(request.request_id, num_external_tokens, blocks.get_block_ids()[0])

    def build_connector_meta(self, scheduler_output: SchedulerOutput) -> StepOrders:
        for request_id in scheduler_output.preempted_req_ids or ():
            self._lender.withdraw(request_id)
        for request_id, count in scheduler_output.num_scheduled_tokens.items():
            if prefill := self._prefills.get(request_id):
                self._offer_if_complete(prefill, count)

        orders = Orders()
        self._lender.write_orders(orders)
        self._borrower.write_orders(orders, time.monotonic())
        return StepOrders(orders)

    def _offer_if_complete(self, prefill: _Prefill, scheduled_tokens: int) -> None:
        request = prefill.request
        if request.num_computed_tokens + scheduled_tokens >= request.num_prompt_tokens:
            (blocks,) = self._kv_cache_manager.get_block_ids(request.request_id)
            self._lender.offer(request.request_id, prefill.tokens, prefill.digest, blocks)

    def request_finished(
        self, request: Request, block_ids: list[int]
    ) -> tuple[bool, dict[str, Any] | None]:
        request_id = request.request_id
        self._borrower.drop(request_id, "decode's request ended before it was scheduled")
        prefill = self._prefills.pop(request_id, None)
        if prefill is None:
            return False, None
        if request.status not in COMPLETED or request.num_computed_tokens < prefill.tokens:
            self._lender.withdraw(request_id)
            return False, None

        offer = self._lender.offer(request_id, prefill.tokens, prefill.digest, block_ids)
        self._lender.hold(request_id)
        ticket = Ticket(offer.room, offer.tokens, self._settings.lease_seconds, self._senders)
        return True, ticket.to_params()

    def update_connector_output(self, connector_output: KVConnectorOutput) -> None:
        for request_id in connector_output.finished_sending or ():
            self._lender.on_sent(request_id)

    # ---- A worker ----

    @property
    def supports_transfer_polling(self) -> bool:
        return True

    def register_kv_caches(self, kv_caches: dict[str, torch.Tensor]) -> None:
        settings, config = self._settings, self._vllm_config
        options = Options(
            settings.read_secret(),
            settings.timeout_seconds,
            settings.lease_seconds,
            settings.slot_bytes,
            settings.max_blocks,
        )
        library = Library(settings.library)
        pool = make_pool(
            library, config, self._group, kv_caches, settings.model or _weights(config)
        )
        device = kv_caches[self._group.layer_names[0]].device
        if device.type == "cuda" and config.cache_config.resolved_gpu_memory_utilization >= 1:
            log.warning(
                "vLLM has filled the GPU, and BatonConnector has yet to allocate its staging slots"
                " and NCCL communicators; set --gpu-memory-utilization below 1"
            )
        # The library has only their addresses, so the tensors must outlive it.
        self._resources.callback(dict(kv_caches).clear)
        self._resources.callback(pool.close)
        self._inbox = Inbox(Receiver(library, options), pool)
        self._resources.callback(self._inbox.close)

        if self._kv_transfer_config.is_kv_producer:
            sender = Sender(library, self._listen_address(pool.layout.place.index), options)
            self._outbox = Outbox(sender, pool, make_fence(device))
            self._resources.callback(self._outbox.close)
            log.info("BatonConnector offers its cache at %s:%d", *sender.address)
        log.info(
            "BatonConnector moves %d planes %s, in pages of %d tokens",
            len(pool.layout.planes),
            "by whole pages" if pool.layout.whole_pages else "by token",
            pool.layout.page_tokens,
        )

    def _listen_address(self, index: int) -> Peer:
        host = self._settings.host or envs.VLLM_HOST_IP
        if host in ("", "0.0.0.0", "::"):
            problem = "set it, or VLLM_HOST_IP, to the address at which decode reaches this host"
            raise SettingsError("host", problem)
        parallel = self._vllm_config.parallel_config
        rank = parallel.data_parallel_index * parallel.world_size + index
        return Peer(host, self._settings.port_of(rank))

    def get_handshake_metadata(self) -> SenderAddress | None:
        return SenderAddress(self._outbox.address) if self._outbox else None

    def start_load_kv(self, forward_context: object, **kwargs: object) -> None:
        if self._inbox:
            self._inbox.carry_out(self._get_connector_metadata().orders)

    def wait_for_save(self) -> None:
        if self._outbox:
            self._outbox.carry_out(self._get_connector_metadata().orders)

    def wait_for_layer_load(self, layer_name: str) -> None:
        """A request runs only once all its layers are there."""

    def save_kv_layer(self, *args: object, **kwargs: object) -> None:
        """Decode is called after prefill has answered, so there is nobody to send a layer to."""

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


def _digest(request: Request) -> int:
    adapter = request.lora_request.lora_name if request.lora_request else None
    prompt = request.all_token_ids[: request.num_prompt_tokens]
    return digest_prompt(prompt, request.cache_salt, adapter)


def _weights(config: VllmConfig) -> str:
    model = config.model_config
    name = f"{model.model}@{model.revision}" if model.revision else str(model.model)
    return f"{name} as {model.quantization}" if model.quantization else name
