"""The connector in vLLM's scheduler: turns vLLM's requests and steps into leases and notices."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from vllm.config import VllmConfig
from vllm.v1.core.kv_cache_manager import KVCacheBlocks, KVCacheManager
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.request import Request, RequestStatus

from baton_vllm.groups import Group, Keeps
from baton_vllm.leases import BlocksError, Borrower, Lender, Prompt, Tables
from baton_vllm.library import LibraryError
from baton_vllm.logs import log
from baton_vllm.notices import Announcer, Listener
from baton_vllm.orders import Orders
from baton_vllm.ticket import (
    CONTACT_KEY,
    NOTICE_KEY,
    UNANNOUNCED_KEY,
    Ticket,
    TicketError,
    digest_prompt,
    read_peer,
    read_room,
)

COMPLETED = (RequestStatus.FINISHED_LENGTH_CAPPED, RequestStatus.FINISHED_STOPPED)


@dataclass
class _Prefill:
    request: Request
    prompt: Prompt
    notice_room: int | None  # while a decode waits there for the ticket
    announced_loan: int | None = None


class PrefillScheduling:
    def __init__(
        self,
        config: VllmConfig,
        groups: Sequence[Group],
        manager: KVCacheManager,
        blank: Ticket,
        announcer: Announcer | None,
    ) -> None:
        self._config = config
        self._manager = manager
        self._announcer = announcer
        self._can_go_back = all(group.keeps is Keeps.ALL for group in groups)
        scheduler = config.scheduler_config
        step = scheduler.max_num_batched_tokens
        step = min(step, scheduler.long_prefill_token_threshold or step)
        self._lender = Lender(groups, blank, step, config.num_reprefillable_tokens)
        self._prefills: dict[str, _Prefill] = {}

    def admit(self, request: Request, params: Mapping[str, Any]) -> None:
        digest = _digest(request)
        # A drafter that reads ahead rewrites its cache of the last tokens, so decode computes them.
        withheld = self._config.num_reprefillable_tokens
        if self._can_go_back:
            tokens = max(1, request.num_prompt_tokens - withheld)
        else:
            tokens = self._shorten(request, max(1, withheld))
        notice_room = None
        try:
            if self._announcer and NOTICE_KEY in params:
                notice_room = read_room(params[NOTICE_KEY])
        except TicketError as error:
            log.warning("%s: no notice is sent, since %s", request.request_id, error)
        prompt = Prompt(request.num_prompt_tokens, tokens, digest)
        self._prefills[request.request_id] = _Prefill(request, prompt, notice_room)

    def release(self, request: Request, room: object) -> None:
        try:
            self._lender.release(read_room(room))
        except TicketError as error:
            log.warning("%s: nothing is released, since %s", request.request_id, error)

    def write_orders(self, step: SchedulerOutput, orders: Orders) -> None:
        for request_id in step.preempted_req_ids or ():
            self._lender.withdraw(request_id)
        for request_id, count in step.num_scheduled_tokens.items():
            if prefill := self._prefills.get(request_id):
                self._advance(prefill, prefill.request.num_computed_tokens + count)
        self._lender.write_orders(orders)
        if self._announcer:
            self._announcer.tidy()

    def finish(self, request: Request) -> dict[str, Any] | None:
        """The ticket, if the request's blocks are now held."""
        request_id = request.request_id
        prefill = self._prefills.pop(request_id, None)
        if prefill is None:
            return None
        if request.status not in COMPLETED or request.num_computed_tokens < prefill.prompt.tokens:
            self._give_up(prefill)
            return None
        try:
            ticket = self._lender.hold(request_id, prefill.prompt, self._tables(request_id))
        except BlocksError as error:
            log.error("%s: no cache is kept, since %s", request_id, error)
            self._give_up(prefill)
            return None
        self._announce(prefill, ticket)
        params = ticket.to_params()
        if self._announcer:
            params[CONTACT_KEY] = list(self._announcer.address)
        if prefill.announced_loan != ticket.loan:
            # As after a preemption. If a decode that waited answers anyway, the router releases it.
            params[UNANNOUNCED_KEY] = True
        return params

    def on_sent(self, request_id: str) -> None:
        self._lender.on_sent(request_id)

    def _shorten(self, request: Request, count: int) -> int:
        """Drops the prompt's last tokens, as NixlConnector does. Returns how many to hand over.

        Decode computes the last token itself, so it needs the state and the window before that.
        """
        tokens = request.num_prompt_tokens - count
        spans = [feature.mm_position for feature in request.mm_features or ()]
        if (
            tokens < 1
            or request.prompt_embeds is not None
            or request.skip_reading_external_kv  # decode would load nothing
            or any(span.offset + span.length > tokens for span in spans)
        ):
            return 0
        del request.prompt_token_ids[tokens:]
        del request._all_token_ids[tokens:]
        request.num_prompt_tokens = tokens
        request.max_tokens = 1  # a further step would move the state on
        request.truncate_block_hashes(
            self._manager.kv_cache_config.hash_block_size, self._config.num_hash_lookahead_tokens
        )
        return int(tokens)

    def _advance(self, prefill: _Prefill, computed: int) -> None:
        request_id = prefill.request.request_id
        tables, is_awaited = partial(self._tables, request_id), prefill.notice_room is not None
        try:
            ticket = self._lender.advance(request_id, prefill.prompt, computed, tables, is_awaited)
        except BlocksError:
            self._give_up(prefill)  # `finish` tries again, and tells why not
            return
        if ticket:
            self._announce(prefill, ticket)

    def _announce(self, prefill: _Prefill, ticket: Ticket) -> None:
        room, prefill.notice_room = prefill.notice_room, None
        if self._announcer and room is not None:
            try:
                if self._announcer.announce(room, prefill.prompt.digest, ticket):
                    prefill.announced_loan = ticket.loan
            except LibraryError as error:
                log.warning("%s: no notice is sent: %s", prefill.request.request_id, error)

    def _give_up(self, prefill: _Prefill) -> None:
        self._lender.withdraw(prefill.request.request_id)
        room, prefill.notice_room = prefill.notice_room, None
        if self._announcer and room is not None:
            self._announcer.refuse(room, "prefill did not finish the request")

    def _tables(self, request_id: str) -> Tables:
        return _read_tables(self._manager.get_blocks(request_id))


class DecodeScheduling:
    """`listener` is None on a server that loads nothing, where every such request fails."""

    def __init__(
        self, groups: Sequence[Group], listener: Listener | None, recomputes: bool
    ) -> None:
        self._borrower = Borrower(groups, recomputes)
        self._listener = listener
        # The requests that wait for a notice, with each prompt's length and digest.
        self._unticketed: dict[str, tuple[int, int]] = {}

    def admit(self, request: Request, params: Mapping[str, Any]) -> None:
        request_id, length = request.request_id, request.num_prompt_tokens
        try:
            if self._listener is None:
                raise TicketError("this server's kv_role is kv_producer")
            digest = _digest(request)
            if NOTICE_KEY in params:
                contact = read_peer(params.get(CONTACT_KEY), repr(CONTACT_KEY))
                self._listener.expect(request_id, contact, read_room(params[NOTICE_KEY]), digest)
                self._unticketed[request_id] = length, digest
            else:
                ticket = Ticket.from_params(params)
                self._borrower.admit(request_id, ticket, length, digest, time.monotonic())
        except (TicketError, LibraryError) as error:
            self._borrower.admit_to_fail(request_id, length, str(error))

    def is_waiting(self, request_id: str) -> bool:
        return request_id in self._unticketed or self._borrower.is_waiting(request_id)

    def match(self, request_id: str, local_tokens: int) -> int | None:
        """None while the ticket is still to come."""
        self._poll(request_id)
        if request_id in self._unticketed:
            return None
        return self._borrower.match(request_id, local_tokens)

    def load(self, request_id: str, tokens: int, blocks: KVCacheBlocks) -> None:
        if tokens == 0:
            self.drop(request_id, "decode needs none of the cache", goes_on=True)
        elif self._borrower.is_waiting(request_id):
            self._borrower.load(request_id, tokens, _read_tables(blocks))

    def drop(self, request_id: str, reason: str, goes_on: bool = False) -> None:
        self._poll(request_id)
        if self._listener and self._unticketed.pop(request_id, None):
            self._listener.forget(request_id)
        self._borrower.drop(request_id, reason, goes_on)

    def write_orders(self, orders: Orders) -> None:
        # A full batch keeps vLLM from asking about them, and their leases must still be renewed.
        for request_id in list(self._unticketed):
            self._poll(request_id)
        self._borrower.write_orders(orders, time.monotonic())

    def _poll(self, request_id: str) -> None:
        if self._listener is None or request_id not in self._unticketed:
            return
        length, digest = self._unticketed[request_id]
        try:
            ticket = self._listener.take(request_id)
            if ticket is None:
                return
            now = time.monotonic()
            self._borrower.admit(request_id, ticket, length, digest, now, is_announced=True)
        except TicketError as error:
            self._borrower.admit_to_fail(request_id, length, str(error))
        del self._unticketed[request_id]


def _read_tables(blocks: KVCacheBlocks) -> Tables:
    return [[None if each.is_null else each.block_id for each in group] for group in blocks.blocks]


def _digest(request: Request) -> int:
    adapter = request.lora_request.lora_name if request.lora_request else None
    prompt = request.all_token_ids[: request.num_prompt_tokens]
    attachments = [(each.identifier, each.mm_position.offset) for each in request.mm_features or ()]
    return digest_prompt(prompt, request.cache_salt, adapter, attachments)
