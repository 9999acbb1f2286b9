"""The `kv_transfer_params` that prefill returns, and that the router passes on to decode.

    {"do_remote_prefill": true,
     "baton": {"room": "9f86d081884c7d65", "tokens": 700, "lease_seconds": 30,
               "senders": [["10.0.0.1", 40001], ["10.0.0.1", 40002]]},
     "baton_release": {"do_remote_prefill": true, "baton_release_room": "9f86d081884c7d65"}}

To have prefill drop the cache, the router sends it `baton_release` as the `kv_transfer_params` of a
request. That has `do_remote_prefill` since vLLM then shows it to the connector even if it refuses
the request, as it does when its queue is full.
"""

import hashlib
import json
import re
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from baton_vllm.settings import is_duration

RELEASE_KEY = "baton_release_room"


class TicketError(ValueError):
    pass


class Peer(NamedTuple):
    host: str
    port: int


@dataclass(frozen=True)
class Ticket:
    room: int
    tokens: int
    lease_seconds: float
    senders: tuple[Peer, ...]  # in the order stage * tp_size + tp_rank

    def to_params(self) -> dict[str, Any]:
        # As text, since not every JSON reader keeps 64 bits.
        room = f"{self.room:016x}"
        return {
            "do_remote_prefill": True,
            "baton": {
                "room": room,
                "tokens": self.tokens,
                "lease_seconds": self.lease_seconds,
                "senders": [list(sender) for sender in self.senders],
            },
            "baton_release": {"do_remote_prefill": True, RELEASE_KEY: room},
        }

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        fields = params.get("baton")
        if not isinstance(fields, dict):
            raise TicketError("kv_transfer_params has no 'baton'; does prefill use BatonConnector?")
        tokens, lease, senders = map(fields.get, ["tokens", "lease_seconds", "senders"])
        if type(tokens) is not int or tokens < 1:
            raise TicketError("the ticket's 'tokens' is not a count")
        if lease is None or not is_duration(lease):
            raise TicketError("the ticket's 'lease_seconds' is not a duration")
        if not isinstance(senders, list) or not senders:
            raise TicketError("the ticket's 'senders' is not a list of addresses")
        return cls(read_room(fields.get("room")), tokens, lease, tuple(map(_read_peer, senders)))


def read_room(value: object) -> int:
    if not isinstance(value, str) or not re.fullmatch("[0-9a-f]{16}", value):
        raise TicketError("the room is not 16 hexadecimal digits")
    return int(value, 16)


def _read_peer(value: object) -> Peer:
    match value:
        case [str(host), int(port)] if re.fullmatch("[!-~]{1,255}", host) and 0 < port < 65536:
            return Peer(host, port)
    raise TicketError("one of the ticket's 'senders' is not a host and a port")


def digest_prompt(token_ids: Sequence[int], salt: str | None, adapter: str | None) -> int:
    """Each side works it out alone, so a ticket is of no use with another prompt."""
    digest = hashlib.blake2b(json.dumps([salt, adapter]).encode(), digest_size=8)
    digest.update(array("q", token_ids))
    return int.from_bytes(digest.digest(), "little")
