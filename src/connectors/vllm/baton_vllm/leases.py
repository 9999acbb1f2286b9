"""The scheduler's decisions. They touch no socket, and are told the time.

Prefill lends a prompt's blocks under a lease. That ends when decode has them or refuses them, when
the router releases them, or when nobody has renewed it in time. The library keeps its clock.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from baton_vllm.orders import Load, Offer, Orders, blocks_for
from baton_vllm.ticket import Ticket

# Renewals go out between steps, so a lease has to outlast a few that come late.
RENEWALS_PER_LEASE = 6


class Lender:
    """Prefill's side.

    An offer goes out with the step that computes the end of the prompt. If it waited for the
    request to end, it would queue behind the steps that are scheduled ahead. Until `hold` gives
    its room away nobody can read it, so until then vLLM may free the blocks as it likes.
    """

    def __init__(self, block_size: int) -> None:
        self._block_size = block_size
        self._unheld: dict[str, Offer] = {}
        self._held_rooms: dict[str, int] = {}
        self._orders = Orders()

    def offer(self, request_id: str, tokens: int, digest: int, blocks: Sequence[int]) -> Offer:
        """Does nothing if just that is on offer already."""
        needed = list(blocks[: blocks_for(tokens, self._block_size)])
        offer = self._unheld.get(request_id)
        if offer is None or (offer.tokens, offer.digest, offer.blocks) != (tokens, digest, needed):
            self.withdraw(request_id)
            offer = Offer(secrets.randbits(64), tokens, digest, needed)
            self._unheld[request_id] = offer
            self._orders.offers.append(offer)
        return offer

    def withdraw(self, request_id: str) -> None:
        """For a request that was preempted or aborted."""
        if offer := self._unheld.pop(request_id, None):
            self._orders.withdrawals[offer.room] = "prefill did not finish the request"

    def hold(self, request_id: str) -> None:
        """The request has ended. Its blocks stay until the workers report it as sent."""
        room = self._unheld.pop(request_id).room
        self._held_rooms[request_id] = room
        self._orders.holds[room] = request_id

    def release(self, room: int) -> None:
        """The room may be unknown: the router cannot tell whether decode was there first."""
        if room in self._held_rooms.values():
            self._orders.withdrawals[room] = "the router released the cache"

    def on_sent(self, request_id: str) -> None:
        self._held_rooms.pop(request_id, None)

    def write_orders(self, orders: Orders) -> None:
        mine, self._orders = self._orders, Orders()
        orders.offers, orders.holds, orders.withdrawals = mine.offers, mine.holds, mine.withdrawals


@dataclass
class _Claim:
    ticket: Ticket
    digest: int
    renewed: float
    first_token: int = 0


@dataclass(frozen=True)
class _BadClaim:
    reason: str
    prompt_tokens: int


class Borrower:
    """Decode's side. A ticket is used once: a request that is preempted later computes again."""

    def __init__(self, block_size: int) -> None:
        self._block_size = block_size
        self._claims: dict[str, _Claim | _BadClaim] = {}
        self._orders = Orders()

    def admit(
        self, request_id: str, ticket: Ticket, prompt_tokens: int, digest: int, now: float
    ) -> None:
        if ticket.tokens <= prompt_tokens:
            self._claims[request_id] = _Claim(ticket, digest, renewed=now)
            return
        reason = f"the ticket is for {ticket.tokens} tokens, and the prompt has {prompt_tokens}"
        self._orders.refusals.append((ticket, reason))
        self.admit_to_fail(request_id, prompt_tokens, reason)

    def admit_to_fail(self, request_id: str, prompt_tokens: int, reason: str) -> None:
        """It becomes a load that fails, so that vLLM's `kv_load_failure_policy` decides."""
        self._claims[request_id] = _BadClaim(reason, prompt_tokens)

    def is_waiting(self, request_id: str) -> bool:
        return request_id in self._claims

    def match(self, request_id: str, local_tokens: int) -> int:
        """How many tokens can be loaded beyond the whole blocks that decode holds."""
        claim = self._claims.get(request_id)
        if claim is None:
            return 0
        if isinstance(claim, _BadClaim):
            return claim.prompt_tokens - local_tokens
        claim.first_token = local_tokens
        return max(0, claim.ticket.tokens - local_tokens)

    def load(self, request_id: str, tokens: int, blocks: Sequence[int]) -> None:
        """vLLM has given the request `blocks`, and waits for `tokens` after the last `match`."""
        if tokens == 0:
            self.drop(request_id, "decode needs none of the cache")
            return
        claim = self._claims.pop(request_id)
        if isinstance(claim, _BadClaim):
            self._orders.failed_loads[request_id] = claim.reason
            return

        ticket, first = claim.ticket, claim.first_token
        if first + tokens != ticket.tokens:
            reason = f"vLLM made room for {tokens} tokens, and not {ticket.tokens - first}"
            self._orders.failed_loads[request_id] = reason
            self._orders.refusals.append((ticket, reason))
            return
        own = blocks[first // self._block_size : blocks_for(ticket.tokens, self._block_size)]
        self._orders.loads[request_id] = Load(ticket, claim.digest, first, list(own))

    def drop(self, request_id: str, reason: str) -> None:
        """If its ticket is still unused, prefill is told not to wait for it."""
        claim = self._claims.pop(request_id, None)
        if isinstance(claim, _Claim):
            self._orders.refusals.append((claim.ticket, reason))

    def write_orders(self, orders: Orders, now: float) -> None:
        mine, self._orders = self._orders, Orders()
        orders.loads, orders.failed_loads = mine.loads, mine.failed_loads
        orders.refusals = mine.refusals
        for claim in self._claims.values():
            if isinstance(claim, _BadClaim):
                continue
            if now - claim.renewed >= claim.ticket.lease_seconds / RENEWALS_PER_LEASE:
                claim.renewed = now
                orders.renewals.append(claim.ticket)
