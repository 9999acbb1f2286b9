"""A prefill worker's transfers: carries out the scheduler's orders, and reports each request once.

A request is reported only when its transfers are released, since vLLM then uses its blocks again.
Whatever goes wrong with a transfer fails that one request, and never the worker.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from baton_vllm.layers import LayerProgress
from baton_vllm.library import LibraryError, Manifest, Phase, Pool, Sender, Transfer
from baton_vllm.logs import TransportLog, log
from baton_vllm.orders import Move, Orders
from baton_vllm.ticket import Ticket

# Marks the device's work so far, and returns a function that waits for that.
Fence = Callable[[], Callable[[], None]]


@dataclass
class _Sending:
    ticket: Ticket
    transfers: list[Transfer] = field(default_factory=list)
    is_turned_away: bool = False

    def has_succeeded(self) -> bool:
        phases = (transfer.phase() for transfer in self.transfers)
        return not self.is_turned_away and all(phase is Phase.SUCCEEDED for phase in phases)


@dataclass
class _Loan:
    sendings: dict[int, _Sending] = field(default_factory=dict)  # by room: a ticket and its spare
    marking: Future[None] | None = None  # the last use of its transfers by the other thread
    request_id: str | None = None  # once vLLM waits for a report
    withdrawn_because: str | None = None

    def transfers(self) -> list[Transfer]:
        return [transfer for each in self.sendings.values() for transfer in each.transfers]

    def fetched(self) -> _Sending | None:
        """Only once it is held have all parts been offered."""
        if self.request_id is None:
            return None
        return next((each for each in self.sendings.values() if each.has_succeeded()), None)

    def is_over(self) -> bool:
        if self.request_id is None and self.withdrawn_because is None:
            return False
        if self.marking and not self.marking.done():
            return False
        return all(transfer.is_released() for transfer in self.transfers())


@dataclass(frozen=True)
class _Offer:
    loan: _Loan
    move: Move
    transfer: Transfer


class Outbox:
    """It owns `sender`. `pools` are by cache group, for the groups that this rank has layers of."""

    def __init__(self, sender: Sender, pools: Mapping[int, Pool], fence: Fence) -> None:
        self._sender = sender
        self._pools = pools
        self._fence = fence
        self._loans: dict[int, _Loan] = {}
        self._in_step: list[_Offer] = []
        self._progress: dict[int, LayerProgress] = {}
        # The model's thread runs ahead of the device, and must not wait for it.
        self._marker = ThreadPoolExecutor(1, thread_name_prefix="baton-mark")
        self._transports = TransportLog("sends")
        self.address = sender.address
        self.groups = tuple(pools)

    def begin_step(self, orders: Orders) -> None:
        """Before the step writes to any block, since decode may be reading a withdrawn one."""
        for ticket, move in orders.offers:
            self._offer(ticket, move)
        for ticket, request_id in orders.holds:
            self._loan(ticket).request_id = request_id
        for ticket, reason in orders.withdrawals:
            # This rank may be done with a ticket that the scheduler still counts as held.
            sendings = {ticket.room: _Sending(ticket)}
            if loan := self._loans.get(ticket.loan):
                loan.withdrawn_because = reason
                sendings |= loan.sendings
            for sending in sendings.values():
                self._turn_away(sending, reason)

    def on_layer(self, name: str) -> None:
        """That layer's attention has been launched."""
        marks = []
        for group, progress in self._progress.items():
            if layers := progress.advance(name):
                offers = [offer for offer in self._in_step if offer.move.part.group == group]
                marks += [(offer, partial(_mark_layers, layers=layers)) for offer in offers]
        self._after_device(marks)

    def end_step(self) -> None:
        """Once all of the step's kernels have been launched."""
        self._after_device([(offer, _seal) for offer in self._in_step])
        self._in_step, self._progress = [], {}

    def take_finished(self) -> set[str]:
        finished = set()
        for key, loan in list(self._loans.items()):
            if len(loan.sendings) > 1 and (fetched := loan.fetched()):
                for other in loan.sendings.values():
                    if other is not fetched and not other.is_turned_away:
                        self._turn_away(other, "decode has fetched the cache already")
            if loan.is_over() and not any(offer.loan is loan for offer in self._in_step):
                del self._loans[key]
                self._close(loan)
                if loan.request_id is not None:
                    finished.add(loan.request_id)
        return finished

    def close(self) -> None:
        self._marker.shutdown()
        for loan in self._loans.values():
            for transfer in loan.transfers():
                transfer.close()
        self._loans.clear()
        self._sender.close()

    def _loan(self, ticket: Ticket) -> _Loan:
        return self._loans.setdefault(ticket.loan, _Loan())

    def _offer(self, ticket: Ticket, move: Move) -> None:
        pool = self._pools.get(move.part.group)
        if pool is None:
            return
        loan = self._loan(ticket)
        sending = loan.sendings.setdefault(ticket.room, _Sending(ticket))
        try:
            transfer = self._sender.offer(pool, Manifest(move.part.room, move.rows, move.digest))
            sending.transfers.append(transfer)
            transfer.set_pages(pool.layout.pages(move.blocks, move.rows))
        except LibraryError as error:
            self._turn_away(sending, str(error))
            if not sending.transfers:
                log.error("cannot offer a cache: %s", error)
            return
        self._in_step.append(_Offer(loan, move, transfer))
        if move.part.group not in self._progress:
            self._progress[move.part.group] = LayerProgress(pool.layout.layers)

    def _after_device(self, marks: Sequence[tuple[_Offer, Callable[[_Offer], None]]]) -> None:
        if marks:
            marking = self._marker.submit(_mark, marks, self._fence())
            for offer, _ in marks:
                offer.loan.marking = marking

    def _close(self, loan: _Loan) -> None:
        failures = [each for each in loan.transfers() if each.phase() is not Phase.SUCCEEDED]
        if loan.withdrawn_because is not None:
            log.debug("%s: %s", loan.request_id, loan.withdrawn_because)
        elif fetched := loan.fetched():
            self._transports.note(fetched.transfers[0])
        elif failures:
            log.warning("%s: its cache was not sent: %s", loan.request_id, failures[0].error())
            for sending in loan.sendings.values():
                self._turn_away(sending, failures[0].error())
        for transfer in loan.transfers():
            transfer.close()

    def _turn_away(self, sending: _Sending, reason: str) -> None:
        """Fails its transfers, and the decode ranks that would otherwise wait for an offer."""
        sending.is_turned_away = True
        try:
            for part in sending.ticket.parts():
                self._sender.refuse(part.room, reason)
        except LibraryError as error:
            log.warning("cannot close a room: %s", error)
        for transfer in sending.transfers:
            transfer.cancel()


def _mark_layers(offer: _Offer, layers: int) -> None:
    offer.transfer.mark_layers_ready(offer.move.rows, layers)


def _seal(offer: _Offer) -> None:
    offer.transfer.mark_ready(offer.move.rows)
    offer.transfer.seal()


def _mark(
    marks: Sequence[tuple[_Offer, Callable[[_Offer], None]]], wait_for_device: Callable[[], None]
) -> None:
    for offer, mark in marks:
        try:
            wait_for_device()
            mark(offer)
        except Exception as error:  # torch raises what it likes
            if offer.transfer.phase() is not Phase.FAILED:
                log.error("cannot mark a cache as ready: %s", error)
                offer.transfer.cancel()
