"""Takes a ticket from prefill's scheduler straight to decode's, while prefill still runs.

A notice is a transfer of no tokens, whose metadata is the ticket. Decode allocates blocks only
once it has the notice. So it holds none while prefill queues, and the two sides cannot each fill
their cache with requests that wait for the other.
"""

import ctypes
import json
import zlib
from dataclasses import replace

from baton_vllm.layout import Layout, Place, Plane
from baton_vllm.library import Library, Manifest, Options, Phase, Pool, Receiver, Sender, Transfer
from baton_vllm.settings import MAX_SECONDS
from baton_vllm.ticket import Peer, Ticket, TicketError

MAX_NOTICE_BYTES = 4096
MAX_TICKET_BYTES = 1 << 20

# The library wants a pool, though no byte of it moves.
_BYTE = ctypes.create_string_buffer(1)
_PLANE = Plane("none", 0, 1, ctypes.addressof(_BYTE), 1, 1, 1, 1, optional=False)


def _open_pool(library: Library) -> Pool:
    return Pool(library, Layout((_PLANE,), 1, 1, 1, False, Place()), "notices", "zlib JSON", None)


def _patient(options: Options) -> Options:
    """Only the router knows how long a request may wait in prefill's queue."""
    return replace(options, timeout_seconds=MAX_SECONDS, transports="tcp")


class Announcer:
    """Prefill's end."""

    def __init__(self, library: Library, address: Peer, options: Options) -> None:
        self._sender = Sender(library, address, _patient(options))
        self._pool = _open_pool(library)
        self._transfers: list[Transfer] = []
        self.address = self._sender.address

    def announce(self, room: int, digest: int, ticket: Ticket) -> bool:
        """Whether it is on its way."""
        notice = zlib.compress(json.dumps(ticket.to_params()).encode())
        if len(notice) > MAX_NOTICE_BYTES:
            self.refuse(room, "the ticket is too large for a notice")
            return False
        transfer = self._sender.offer(self._pool, Manifest(room, 0, digest))
        self._transfers.append(transfer)
        transfer.seal(notice)
        return True

    def refuse(self, room: int, reason: str) -> None:
        self._sender.refuse(room, reason)

    def tidy(self) -> None:
        for transfer in [each for each in self._transfers if each.is_released()]:
            self._transfers.remove(transfer)
            transfer.close()

    def close(self) -> None:
        while self._transfers:
            self._transfers.pop().close()
        self._sender.close()
        self._pool.close()


class Listener:
    """Decode's end."""

    def __init__(self, library: Library, options: Options) -> None:
        self._receiver = Receiver(library, _patient(options))
        self._pool = _open_pool(library)
        self._transfers: dict[str, Transfer] = {}

    def expect(self, request_id: str, contact: Peer, room: int, digest: int) -> None:
        manifest = Manifest(room, 0, digest)
        self._transfers[request_id] = self._receiver.expect([contact], self._pool, manifest, [])

    def take(self, request_id: str) -> Ticket | None:
        """None while it is still to come. Raises a TicketError if it never will."""
        transfer = self._transfers[request_id]
        if not transfer.is_released():
            return None
        try:
            if transfer.phase() is not Phase.SUCCEEDED:
                raise TicketError(f"no ticket came from prefill: {transfer.error()}")
            return _read_notice(transfer.metadata())
        finally:
            self.forget(request_id)

    def forget(self, request_id: str) -> None:
        if transfer := self._transfers.pop(request_id, None):
            transfer.close()

    def close(self) -> None:
        for request_id in list(self._transfers):
            self.forget(request_id)
        self._receiver.close()
        self._pool.close()


def _read_notice(notice: bytes) -> Ticket:
    try:
        params = json.loads(zlib.decompressobj().decompress(notice, MAX_TICKET_BYTES))
    except (zlib.error, ValueError) as error:
        raise TicketError(f"prefill's notice is no ticket: {error}") from None
    return Ticket.from_params(params if isinstance(params, dict) else {})
