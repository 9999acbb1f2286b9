"""What the scheduler asks of all its workers in one step. Blocks are the scheduler's."""

from dataclasses import dataclass, field

from baton_vllm.ticket import Ticket


def blocks_for(tokens: int, block_size: int) -> int:
    return -(-tokens // block_size)


@dataclass(frozen=True)
class Offer:
    room: int
    tokens: int
    digest: int
    blocks: list[int]


@dataclass(frozen=True)
class Load:
    ticket: Ticket
    digest: int
    first_token: int
    blocks: list[int]  # for the tokens from `first_token` on


@dataclass
class Orders:
    # For prefill, to be carried out in this order.
    offers: list[Offer] = field(default_factory=list)
    # By room: the request that has ended, and whose blocks vLLM keeps until it is reported as sent.
    holds: dict[int, str] = field(default_factory=dict)
    withdrawals: dict[int, str] = field(default_factory=dict)  # by room: the reason

    # For decode. Each request in the first two is to be reported as received.
    loads: dict[str, Load] = field(default_factory=dict)
    failed_loads: dict[str, str] = field(default_factory=dict)  # by request: the reason
    renewals: list[Ticket] = field(default_factory=list)
    refusals: list[tuple[Ticket, str]] = field(default_factory=list)
