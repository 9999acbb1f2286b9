"""The scheduler's decisions. They touch no socket, and are told the time.

Prefill lends a prompt's blocks under a lease. That ends when decode has them or refuses them, when
the router releases them, or when nobody has renewed it in time. The library keeps its clock.
"""

import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from baton_vllm.groups import IN_BLOCKS, Group, Keeps, blocks_for
from baton_vllm.orders import Load, Move, Orders, Tail
from baton_vllm.ticket import Part, Ticket

# Renewals go out between steps, so a lease has to outlast a few that come late.
RENEWALS_PER_LEASE = 6
# A decode that waits gets the ticket so many steps before the prompt's end. That is time enough to
# send all earlier chunks, and decode neither holds blocks nor waits on a link for a whole prefill.
LEAD_STEPS = 4


# A request's blocks in each group. None is a block that vLLM has freed, or never allocated.
Tables = Sequence[Sequence[int | None]]


class BlocksError(ValueError):
    pass


def _move(group: Group, part: Part, digest: int, table: Sequence[int | None], held: int) -> Move:
    """The side has the first `held` tokens, and leaves out their whole blocks."""
    start, end = group.first_block(part.end), blocks_for(part.end, group.block_size)
    rows = group.rows(part.end)
    first = end if held >= part.end else max(start, held // group.block_size)
    blocks = [block for block in table[first:end] if block is not None]
    if len(blocks) != end - first:
        raise BlocksError(f"vLLM has {len(blocks)} of the {end - first} blocks of {group.kind}")
    # The count of rows does not tell after which token a window or a state was taken.
    return Move(
        part, rows, digest ^ part.end, blocks, min(rows, (first - start) * group.block_size)
    )


@dataclass(frozen=True)
class Prompt:
    length: int  # that prefill computes
    tokens: int  # that it hands over
    digest: int


@dataclass
class _Loan:
    ticket: Ticket
    spare: Ticket | None  # if the ticket goes to a decode that waits, which may use it up in vain
    offered: dict[Part, Move] = field(default_factory=dict)


class Lender:
    """Prefill's side.

    An offer goes out with the step that computes its last token. If it waited for the request to
    end, it would queue behind the steps that are scheduled ahead. Until `hold`, vLLM may free the
    blocks as it likes, so a withdrawal must reach the workers before their next step runs.
    """

    def __init__(
        self, groups: Sequence[Group], blank: Ticket, step_tokens: int, rewritten: int = 0
    ) -> None:
        """`blank` has what all tickets share. A step may rewrite the last `rewritten` tokens."""
        self._groups = groups
        self._blank = blank
        self._step_tokens = step_tokens
        self._rewritten = rewritten
        self._unheld: dict[str, _Loan] = {}
        self._held: dict[str, Ticket] = {}
        self._orders = Orders()

    def advance(
        self,
        request_id: str,
        prompt: Prompt,
        computed: int,
        tables: Callable[[], Tables],
        is_awaited: bool = False,
    ) -> Ticket | None:
        """After this step, so many tokens are computed. Returns the ticket, once there is one."""
        if request_id not in self._unheld:
            lead = (LEAD_STEPS - 1) * self._step_tokens if is_awaited else 0
            if prompt.length - computed > lead:
                return None
            room, cuts = secrets.randbits(64), self._cuts(prompt, computed)
            ticket = replace(self._blank, room=room, tokens=prompt.tokens, cuts=cuts)
            self._unheld[request_id] = _Loan(ticket, ticket.spare() if is_awaited else None)

        loan = self._unheld[request_id]
        final = prompt.tokens if computed >= prompt.length else computed - self._rewritten
        for ticket in filter(None, [loan.ticket, loan.spare]):
            due = [p for p in ticket.parts() if p.end <= final and p not in loan.offered]
            for move in self._moves(due, prompt, tables()) if due else ():
                loan.offered[move.part] = move
                self._orders.offers.append((ticket, move))
        return loan.ticket

    def hold(self, request_id: str, prompt: Prompt, tables: Tables) -> Ticket:
        """The request has ended. Its blocks stay until the workers report it as sent."""
        loan = self._unheld.get(request_id)
        if loan and self._moves(list(loan.offered), prompt, tables) != [*loan.offered.values()]:
            self.withdraw(request_id)
        self.advance(request_id, prompt, prompt.length, lambda: tables)
        loan = self._unheld.pop(request_id)
        ticket = self._held[request_id] = loan.spare or loan.ticket
        self._orders.holds.append((ticket, request_id))
        return ticket

    def withdraw(self, request_id: str) -> None:
        """For a request that was preempted or aborted."""
        if loan := self._unheld.pop(request_id, None):
            self._orders.withdrawals.append((loan.ticket, "prefill did not finish the request"))

    def release(self, room: int) -> None:
        """The room may be unknown: the router cannot tell whether decode was there first."""
        for ticket in self._held.values():
            if ticket.room == room:
                self._orders.withdrawals.append((ticket, "the router released the cache"))

    def on_sent(self, request_id: str) -> None:
        self._held.pop(request_id, None)

    def write_orders(self, orders: Orders) -> None:
        mine, self._orders = self._orders, Orders()
        orders.offers, orders.holds, orders.withdrawals = mine.offers, mine.holds, mine.withdrawals

    def _cuts(self, prompt: Prompt, computed: int) -> tuple[int, ...]:
        """Where this step and the following ones are expected to end, in whole blocks."""
        block = math.lcm(*(group.block_size for group in self._groups if group.keeps is Keeps.ALL))
        ends = range(computed, prompt.length, self._step_tokens)
        cuts = {(end - self._rewritten) // block * block for end in ends}
        return tuple(sorted(cut for cut in cuts if 0 < cut < prompt.tokens))

    def _moves(self, parts: Sequence[Part], prompt: Prompt, tables: Tables) -> list[Move]:
        return [_move(self._groups[p.group], p, prompt.digest, tables[p.group], 0) for p in parts]


@dataclass
class _Claim:
    ticket: Ticket
    digest: int
    renewed: float
    spare: Ticket | None  # that prefill keeps for a second call
    first_token: int = 0

    def unwanted(self, goes_on: bool) -> tuple[Ticket, ...]:
        """If the request goes on without the cache, no second call will come for the spare."""
        return (self.ticket, self.spare) if self.spare and goes_on else (self.ticket,)


@dataclass(frozen=True)
class _BadClaim:
    reason: str
    prompt_tokens: int


class Borrower:
    """Decode's side. A ticket is used once: a request that is preempted later computes again."""

    def __init__(self, groups: Sequence[Group], recomputes: bool = False) -> None:
        """If vLLM `recomputes`, a request goes on after a failed load."""
        self._groups = groups
        self._recomputes = recomputes
        self._claims: dict[str, _Claim | _BadClaim] = {}
        self._orders = Orders()

    def admit(
        self,
        request_id: str,
        ticket: Ticket,
        prompt_tokens: int,
        digest: int,
        now: float,
        is_announced: bool = False,
    ) -> None:
        claim = _Claim(ticket, digest, now, ticket.spare() if is_announced else None)
        if reason := self._why_not(ticket, prompt_tokens):
            self._refuse(claim, reason, goes_on=self._recomputes)
            self.admit_to_fail(request_id, prompt_tokens, reason)
        else:
            self._claims[request_id] = claim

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

    def load(self, request_id: str, tokens: int, tables: Tables) -> None:
        """vLLM has given the request blocks, and waits for `tokens` after the last `match`."""
        claim = self._claims.pop(request_id)
        if isinstance(claim, _BadClaim):
            self._orders.failed_loads[request_id] = claim.reason
            return
        try:
            self._orders.loads[request_id] = self._plan(claim, tokens, tables)
        except BlocksError as error:
            self._orders.failed_loads[request_id] = str(error)
            self._refuse(claim, str(error), goes_on=self._recomputes)

    def drop(self, request_id: str, reason: str, goes_on: bool = False) -> None:
        """If its ticket is still unused, prefill is told not to wait for it."""
        claim = self._claims.pop(request_id, None)
        if isinstance(claim, _Claim):
            self._refuse(claim, reason, goes_on)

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

    def _refuse(self, claim: _Claim, reason: str, goes_on: bool) -> None:
        self._orders.refusals += [(ticket, reason) for ticket in claim.unwanted(goes_on)]

    def _why_not(self, ticket: Ticket, prompt_tokens: int) -> str | None:
        theirs, ours = [g.kind for g in ticket.groups], [g.kind for g in self._groups]
        if theirs != ours:
            problem = f"the cache groups differ: prefill has {theirs}, decode has {ours}"
            if any(IN_BLOCKS in kind for kind in theirs + ours):
                flags = "the same --block-size, or with --disable-hybrid-kv-cache-manager"
                return f"{problem}; start both sides with {flags}"
            return problem
        # vLLM computes the last token again, for which only full attention can go back.
        can_go_back = all(group.keeps is Keeps.ALL for group in self._groups)
        if ticket.tokens > (prompt_tokens if can_go_back else prompt_tokens - 1):
            return f"the ticket is for {ticket.tokens} tokens, and the prompt has {prompt_tokens}"
        return None

    def _plan(self, claim: _Claim, tokens: int, tables: Tables) -> Load:
        ticket, held = claim.ticket, claim.first_token
        if held + tokens != ticket.tokens:
            raise BlocksError(f"vLLM made room for {tokens} tokens, and not {ticket.tokens - held}")
        load = Load([], [], claim.unwanted(goes_on=self._recomputes))
        for part in ticket.parts():
            group = self._groups[part.group]
            if held % group.block_size != 0:
                raise BlocksError(f"decode's prefix of {held} tokens ends inside a shared block")
            # A cut inside one of our blocks makes two parts write the same rows, with equal bytes.
            move = _move(group, part, claim.digest, tables[part.group], max(held, part.begin))
            load.moves.append(move)
            filled = part.end % group.block_size
            if part.end == ticket.tokens and group.keeps is not Keeps.STATE and filled:
                load.tails.append(Tail(part.group, move.blocks[-1], filled))
        return load
