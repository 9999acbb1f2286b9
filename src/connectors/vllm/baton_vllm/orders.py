"""What the scheduler asks of all its workers in one step. Blocks are the scheduler's."""

from dataclasses import dataclass, field
from typing import NamedTuple

from baton_vllm.ticket import Part, Ticket


@dataclass(frozen=True)
class Move:
    """One part of a ticket, as one transfer of the library."""

    part: Part
    rows: int
    digest: int
    blocks: list[int]  # for the rows from `first_row` on
    first_row: int = 0


class Tail(NamedTuple):
    """A group's last block, which a load fills only so far."""

    group: int
    block: int
    tokens: int


@dataclass(frozen=True)
class Load:
    moves: list[Move]
    tails: list[Tail]
    unwanted: tuple[Ticket, ...]  # to be refused if it fails


@dataclass
class Orders:
    # For prefill, to be carried out in this order. An offer's blocks are final after the step.
    offers: list[tuple[Ticket, Move]] = field(default_factory=list)
    # The request that has ended, and whose blocks vLLM keeps until it is reported as sent.
    holds: list[tuple[Ticket, str]] = field(default_factory=list)
    withdrawals: list[tuple[Ticket, str]] = field(default_factory=list)  # with the reason

    # For decode. Each request in the first two is to be reported as received.
    loads: dict[str, Load] = field(default_factory=dict)
    failed_loads: dict[str, str] = field(default_factory=dict)  # by request: the reason
    renewals: list[Ticket] = field(default_factory=list)
    refusals: list[tuple[Ticket, str]] = field(default_factory=list)
