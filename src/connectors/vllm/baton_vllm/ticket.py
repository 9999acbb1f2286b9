"""The `kv_transfer_params` that prefill returns, and that the router passes on to decode.

    {"do_remote_prefill": true,
     "baton": {"room": "9f86d081884c7d65", "tokens": 700, "lease_seconds": 30, "cuts": [512],
               "senders": [["10.0.0.1", 40001], ["10.0.0.1", 40002]],
               "groups": [["full attention", [0, 1]], ["a recurrent state", [1]]]},
     "baton_release": {"do_remote_prefill": true, "baton_release_room": "9f86d081884c7d65"},
     "baton_contact": ["10.0.0.1", 40000]}

To have prefill drop the cache, the router sends it `baton_release` as the `kv_transfer_params` of a
request. That has `do_remote_prefill` since vLLM then shows it to the connector even if it refuses
the request, as it does when its queue is full.

A router that knows a rank's `baton_contact` may call both sides at once. It gives both a
`baton_notice_room`, and decode the contact, from which decode then gets the ticket (notices.py).
Prefill's reply then has that ticket's spare, or else `"baton_unannounced": true`.
"""

import hashlib
import json
import re
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

from baton_vllm.groups import FULL_ATTENTION
from baton_vllm.settings import is_duration

RELEASE_KEY = "baton_release_room"
CONTACT_KEY = "baton_contact"
NOTICE_KEY = "baton_notice_room"
UNANNOUNCED_KEY = "baton_unannounced"

# Each part costs decode a link to each sender.
MAX_GROUPS = 128
MAX_CUTS = 8


class TicketError(ValueError):
    pass


class Peer(NamedTuple):
    host: str
    port: int


class Source(NamedTuple):
    """One of prefill's cache groups."""

    kind: str
    ranks: tuple[int, ...]  # the senders that have layers of it


class Part(NamedTuple):
    """What one room moves: a group's cache of the first `end` tokens, less the part before."""

    room: int
    group: int
    senders: tuple[Peer, ...]
    begin: int
    end: int


@dataclass(frozen=True)
class Ticket:
    room: int
    tokens: int
    lease_seconds: float
    senders: tuple[Peer, ...]  # in the order stage * tp_size + tp_rank
    groups: tuple[Source, ...]
    # The library needs all of a transfer's pages before it sends any, and vLLM allocates them chunk
    # by chunk. So full attention is cut into parts, each of which goes when it is computed.
    cuts: tuple[int, ...] = ()

    def spare(self) -> Self:
        """The same cache in other rooms, for a second call to decode. A room is used only once."""
        return replace(self, room=self.room ^ 2**63, cuts=())

    @property
    def loan(self) -> int:
        """The same for a ticket and its spare."""
        return self.room % 2**63

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        for group, (kind, ranks) in enumerate(self.groups if self.tokens else ()):
            senders = tuple(self.senders[rank] for rank in ranks)
            cuts = self.cuts if kind == FULL_ATTENTION else ()
            for begin, end in pairwise([0, *cuts, self.tokens]):
                parts.append(Part((self.room + len(parts)) % 2**64, group, senders, begin, end))
        return parts

    def to_params(self) -> dict[str, Any]:
        # As text, since not every JSON reader keeps 64 bits.
        room = f"{self.room:016x}"
        return {
            "do_remote_prefill": True,
            "baton": {
                "room": room,
                "tokens": self.tokens,
                "lease_seconds": self.lease_seconds,
                "cuts": list(self.cuts),
                "senders": [list(sender) for sender in self.senders],
                "groups": [[kind, list(ranks)] for kind, ranks in self.groups],
            },
            "baton_release": {"do_remote_prefill": True, RELEASE_KEY: room},
        }

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        fields = params.get("baton")
        if not isinstance(fields, dict):
            raise TicketError("kv_transfer_params has no 'baton'; does prefill use BatonConnector?")
        tokens, lease, senders = map(fields.get, ["tokens", "lease_seconds", "senders"])
        if type(tokens) is not int or tokens < 0:
            raise TicketError("the ticket's 'tokens' is not a count")
        if lease is None or not is_duration(lease):
            raise TicketError("the ticket's 'lease_seconds' is not a duration")
        if not isinstance(senders, list) or not senders:
            raise TicketError("the ticket's 'senders' is not a list of addresses")
        return cls(
            read_room(fields.get("room")),
            tokens,
            lease,
            tuple(read_peer(sender, "one of the ticket's 'senders'") for sender in senders),
            _read_groups(fields.get("groups"), len(senders)),
            _read_cuts(fields.get("cuts"), tokens),
        )


def read_room(value: object) -> int:
    if not isinstance(value, str) or not re.fullmatch("[0-9a-f]{16}", value):
        raise TicketError("the room is not 16 hexadecimal digits")
    return int(value, 16)


def read_peer(value: object, what: str) -> Peer:
    match value:
        case [str(host), int(port)] if re.fullmatch("[!-~]{1,255}", host) and 0 < port < 65536:
            return Peer(host, port)
    raise TicketError(f"{what} is not a host and a port")


def _read_groups(value: object, senders: int) -> tuple[Source, ...]:
    def read(group: object) -> Source:
        match group:
            case [str(kind), list(ranks)] if ranks and _rises(ranks, -1, senders):
                return Source(kind, tuple(ranks))
        raise TicketError("one of the ticket's 'groups' is not a kind and its ranks")

    if not isinstance(value, list) or not 0 < len(value) <= MAX_GROUPS:
        raise TicketError("the ticket's 'groups' is not a list; is prefill's connector older?")
    return tuple(map(read, value))


def _read_cuts(value: object, tokens: int) -> tuple[int, ...]:
    if not isinstance(value, list) or len(value) > MAX_CUTS or not _rises(value, 0, tokens or 1):
        raise TicketError("the ticket's 'cuts' is not a list of rising token counts")
    return tuple(value)


def _rises(values: Sequence[Any], above: int, below: int) -> bool:
    are_whole = all(type(value) is int for value in values)
    return are_whole and all(a < b for a, b in pairwise([above, *values, below]))


def digest_prompt(
    token_ids: Sequence[int],
    salt: str | None,
    adapter: str | None,
    attachments: Sequence[tuple[str, int]] = (),
) -> int:
    """Each side works it out alone, so a ticket is of no use with another prompt.

    Images of one size have the same tokens, so each attachment's name and position count too.
    """
    digest = hashlib.blake2b(json.dumps([salt, adapter, *attachments]).encode(), digest_size=8)
    digest.update(array("q", token_ids))
    return int.from_bytes(digest.digest(), "little")
