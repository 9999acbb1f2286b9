"""A worker's side: carries out the scheduler's orders, and reports each request once.

A request is reported only when its transfer is released, since vLLM then uses its blocks again.
Whatever goes wrong with a transfer fails that one request, and never the worker.
"""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from baton_vllm.library import LibraryError, Manifest, Phase, Pool, Receiver, Sender, Transfer
from baton_vllm.orders import Load, Offer, Orders
from baton_vllm.ticket import Ticket

# Under vLLM's logger, to get its handlers and its level.
log = logging.getLogger("vllm.baton")

# Marks the device's work so far, and returns a function that waits for that.
Fence = Callable[[], Callable[[], None]]


@dataclass
class _Loan:
    transfer: Transfer | None = None  # none if the library refused the offer
    sealing: Future[None] | None = None
    request_id: str | None = None  # once vLLM waits for a report
    withdrawn_because: str | None = None

    def is_over(self) -> bool:
        if self.request_id is None and self.withdrawn_because is None:
            return False
        if self.sealing and not self.sealing.done():
            return False
        return self.transfer is None or self.transfer.is_released()


class Outbox:
    """Prefill's transfers. It owns `sender`."""

    def __init__(self, sender: Sender, pool: Pool, fence: Fence) -> None:
        self._sender = sender
        self._pool = pool
        self._fence = fence
        self._loans: dict[int, _Loan] = {}
        # The model's thread runs ahead of the device, and must not wait for it.
        self._sealer = ThreadPoolExecutor(1, thread_name_prefix="baton-seal")
        self.address = sender.address

    def carry_out(self, orders: Orders) -> None:
        """Once the step's kernels have been launched."""
        if orders.offers:
            wait_for_device = self._fence()
            for offer in orders.offers:
                self._loans[offer.room] = self._offer(offer, wait_for_device)
        for room, request_id in orders.holds.items():
            self._loans[room].request_id = request_id
        for room, reason in orders.withdrawals.items():
            # This rank may be done with a room that the scheduler still counts as held.
            if loan := self._loans.get(room):
                loan.withdrawn_because = reason
                self._turn_away(room, reason)
                if loan.transfer:
                    loan.transfer.cancel()

    def take_finished(self) -> set[str]:
        finished = set()
        for room in [room for room, loan in self._loans.items() if loan.is_over()]:
            loan = self._loans.pop(room)
            if loan.transfer:
                self._close(room, loan, loan.transfer)
            if loan.request_id is not None:
                finished.add(loan.request_id)
        return finished

    def close(self) -> None:
        self._sealer.shutdown()
        for loan in self._loans.values():
            if loan.transfer:
                loan.transfer.close()
        self._loans.clear()
        self._sender.close()

    def _offer(self, offer: Offer, wait_for_device: Callable[[], None]) -> _Loan:
        manifest = Manifest(offer.room, offer.tokens, offer.digest)
        try:
            transfer = self._sender.offer(self._pool, manifest)
        except LibraryError as error:
            log.error("cannot offer a cache: %s", error)
            self._turn_away(offer.room, str(error))
            return _Loan()
        pages = self._pool.layout.pages(offer.blocks, offer.tokens)
        sealing = self._sealer.submit(_seal, transfer, pages, offer.tokens, wait_for_device)
        return _Loan(transfer, sealing)

    def _close(self, room: int, loan: _Loan, transfer: Transfer) -> None:
        if transfer.phase() is Phase.SUCCEEDED:
            log.debug("%s: sent its cache by %s", loan.request_id, transfer.transport())
        elif loan.withdrawn_because is not None:
            log.debug("%s: %s", loan.request_id, loan.withdrawn_because)
        else:
            log.warning("%s: its cache was not sent: %s", loan.request_id, transfer.error())
            self._turn_away(room, transfer.error())
        transfer.close()

    def _turn_away(self, room: int, reason: str) -> None:
        """A decode rank that comes late would otherwise wait for an offer until it times out."""
        try:
            self._sender.refuse(room, reason)
        except LibraryError as error:
            log.warning("cannot close a room: %s", error)


def _seal(
    transfer: Transfer, pages: list[int], tokens: int, wait_for_device: Callable[[], None]
) -> None:
    try:
        transfer.set_pages(pages)
        wait_for_device()
        transfer.mark_ready(tokens)
        transfer.seal()
    except Exception as error:  # torch raises what it likes
        if transfer.phase() is not Phase.FAILED:
            log.error("cannot seal a cache: %s", error)
            transfer.cancel()


@dataclass
class _Fetch:
    ticket: Ticket
    transfer: Transfer
    is_aborted: bool = False


class Inbox:
    """Decode's transfers. It owns `receiver`."""

    def __init__(self, receiver: Receiver, pool: Pool) -> None:
        self._receiver = receiver
        self._pool = pool
        self._fetches: dict[str, _Fetch] = {}
        self._failed: set[str] = set()

    def carry_out(self, orders: Orders) -> None:
        for request_id, load in orders.loads.items():
            self._start(request_id, load)
        for request_id, reason in orders.failed_loads.items():
            self._fail(request_id, reason)
        # One rank speaks for the group.
        if self._pool.layout.place.index == 0:
            for ticket in orders.renewals:
                self._renew(ticket)
            for ticket, reason in orders.refusals:
                self._refuse(ticket, reason)

    def abort(self, request_ids: Iterable[str]) -> None:
        """They are still reported, since vLLM keeps their blocks until then."""
        for request_id in request_ids:
            if fetch := self._fetches.get(request_id):
                fetch.is_aborted = True
                fetch.transfer.cancel()

    def take_finished(self) -> tuple[set[str], set[str]]:
        """The requests whose loads have ended, and those of them that failed."""
        finished = {key for key, fetch in self._fetches.items() if fetch.transfer.is_released()}
        for request_id in finished:
            self._close(request_id, self._fetches.pop(request_id))
        failed, self._failed = self._failed, set()
        return finished | failed, failed

    def close(self) -> None:
        for fetch in self._fetches.values():
            fetch.transfer.close()
        self._fetches.clear()
        self._receiver.close()

    def _start(self, request_id: str, load: Load) -> None:
        ticket = load.ticket
        manifest = Manifest(ticket.room, ticket.tokens, load.digest, load.first_token)
        pages = self._pool.layout.pages(load.blocks, ticket.tokens - load.first_token)
        try:
            transfer = self._receiver.expect(ticket.senders, self._pool, manifest, pages)
        except LibraryError as error:
            self._fail(request_id, str(error))
            self._refuse(ticket, str(error))
        else:
            self._fetches[request_id] = _Fetch(ticket, transfer)

    def _close(self, request_id: str, fetch: _Fetch) -> None:
        transfer = fetch.transfer
        if transfer.phase() is Phase.SUCCEEDED:
            log.debug("%s: loaded its cache by %s", request_id, transfer.transport())
        else:
            if fetch.is_aborted:
                self._failed.add(request_id)
            else:
                self._fail(request_id, transfer.error())
            # It may have failed before it reached every prefill rank.
            self._refuse(fetch.ticket, transfer.error())
        transfer.close()

    def _fail(self, request_id: str, reason: str) -> None:
        log.error("%s: its cache was not loaded: %s", request_id, reason)
        self._failed.add(request_id)

    def _renew(self, ticket: Ticket) -> None:
        try:
            self._receiver.renew(ticket.senders, ticket.room)
        except LibraryError as error:
            log.warning("cannot renew a lease: %s", error)

    def _refuse(self, ticket: Ticket, reason: str) -> None:
        try:
            self._receiver.refuse(ticket.senders, ticket.room, reason)
        except LibraryError as error:
            log.warning("cannot end a lease: %s", error)
