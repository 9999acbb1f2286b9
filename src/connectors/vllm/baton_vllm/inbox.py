"""A decode worker's transfers: carries out the scheduler's orders, and reports each request once.

A request is reported only when nothing writes to its blocks any more. Whatever goes wrong with a
transfer fails that one request, and never the worker.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from baton_vllm.library import LibraryError, Manifest, Phase, Pool, Receiver, Transfer
from baton_vllm.logs import TransportLog, log
from baton_vllm.orders import Load, Orders, Tail
from baton_vllm.ticket import Ticket

# Starts to zero the rest of those blocks, and returns a function that tells whether that is done.
Zeroer = Callable[[Sequence[Tail]], Callable[[], bool]]


@dataclass
class _Fetch:
    unwanted: Sequence[Ticket]  # once it has failed
    is_zeroed: Callable[[], bool]
    transfers: list[Transfer] = field(default_factory=list)
    failure: str | None = None
    is_aborted: bool = False

    def fail(self, reason: str) -> None:
        """The other parts are of no use without this one."""
        self.failure = self.failure or reason
        for transfer in self.transfers:
            transfer.cancel()

    def poll(self) -> bool:
        """Whether it is over."""
        # First, so that a transfer that fails just now is not taken for a success.
        is_released = all(transfer.is_released() for transfer in self.transfers)
        for transfer in self.transfers:
            if self.failure is None and transfer.phase() is Phase.FAILED:
                self.fail(transfer.error() or "it failed")
        return is_released and self.is_zeroed()


class Inbox:
    """It owns `receiver`. `pools` are by cache group, for the groups that this rank has layers of.

    One rank `speaks` for all, in renewing and ending leases.
    """

    def __init__(
        self, receiver: Receiver, pools: Mapping[int, Pool], speaks: bool, zero: Zeroer | None
    ) -> None:
        self._receiver = receiver
        self._pools = pools
        self._speaks = speaks
        self._zero = zero
        self._fetches: dict[str, _Fetch] = {}
        self._failed: set[str] = set()
        self._transports = TransportLog("loads")

    def carry_out(self, orders: Orders) -> None:
        for request_id, load in orders.loads.items():
            self._fetches[request_id] = self._start(load)
        for request_id, reason in orders.failed_loads.items():
            self._fail(request_id, reason)
        if self._speaks:
            for ticket in orders.renewals:
                self._renew(ticket)
            for ticket, reason in orders.refusals:
                self._refuse(ticket, reason)

    def abort(self, request_ids: Iterable[str]) -> None:
        """They are still reported, since vLLM keeps their blocks until then."""
        for request_id in request_ids:
            if fetch := self._fetches.get(request_id):
                fetch.is_aborted = True
                fetch.fail("decode's request was aborted")

    def take_finished(self) -> tuple[set[str], set[str]]:
        """The requests whose loads have ended, and those of them that failed."""
        finished = {request_id for request_id, fetch in self._fetches.items() if fetch.poll()}
        for request_id in finished:
            self._close(request_id, self._fetches.pop(request_id))
        failed, self._failed = self._failed, set()
        return finished | failed, failed

    def close(self) -> None:
        for fetch in self._fetches.values():
            for transfer in fetch.transfers:
                transfer.close()
        self._fetches.clear()
        self._receiver.close()

    def _start(self, load: Load) -> _Fetch:
        tails = [tail for tail in load.tails if tail.group in self._pools]
        fetch = _Fetch(load.unwanted, self._zero(tails) if self._zero and tails else lambda: True)
        try:
            for move in load.moves:
                if pool := self._pools.get(move.part.group):
                    manifest = Manifest(move.part.room, move.rows, move.digest, move.first_row)
                    pages = pool.layout.pages(move.blocks, move.rows - move.first_row)
                    transfer = self._receiver.expect(move.part.senders, pool, manifest, pages)
                    fetch.transfers.append(transfer)
        except LibraryError as error:
            fetch.fail(str(error))
        return fetch

    def _close(self, request_id: str, fetch: _Fetch) -> None:
        if fetch.failure is not None:
            if fetch.is_aborted:
                self._failed.add(request_id)
            else:
                self._fail(request_id, fetch.failure)
            # It may have failed before it reached every prefill rank.
            for ticket in fetch.unwanted:
                self._refuse(ticket, fetch.failure)
        elif fetch.transfers:
            self._transports.note(fetch.transfers[0])
        for transfer in fetch.transfers:
            transfer.close()

    def _fail(self, request_id: str, reason: str) -> None:
        log.error("%s: its cache was not loaded: %s", request_id, reason)
        self._failed.add(request_id)

    def _renew(self, ticket: Ticket) -> None:
        try:
            for part in ticket.parts():
                self._receiver.renew(part.senders, part.room)
        except LibraryError as error:
            log.warning("cannot renew a lease: %s", error)

    def _refuse(self, ticket: Ticket, reason: str) -> None:
        try:
            for part in ticket.parts():
                self._receiver.refuse(part.senders, part.room, reason)
        except LibraryError as error:
            log.warning("cannot end a lease: %s", error)
