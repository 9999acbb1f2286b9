"""Stand where vLLM does: pass the scheduler's orders to every rank, and count their reports."""

import collections
import contextlib
import random
import threading
import time

from baton_vllm.inbox import Inbox
from baton_vllm.leases import Borrower, Lender, Prompt
from baton_vllm.library import Options, Pool, Receiver, Sender
from baton_vllm.orders import Orders
from baton_vllm.outbox import Outbox
from baton_vllm.ticket import Peer, Source, Ticket
from harness.fleet import BUILD, wait_for
from host_cache import BLOCKS, HostCache, Shape

LIBRARY = str(BUILD / "libbaton_kv.so.1")
OPTIONS = Options(b"what both sides know", timeout_seconds=60, lease_seconds=60)
PLAIN = Shape()
DIGEST = 2**64 - 5
STEP_TOKENS = 48


class Engine(contextlib.ExitStack):
    def __init__(self, library, shape):
        super().__init__()
        self.groups = shape.cache_groups()
        self.caches, self.pools = [], []  # by rank, and then by group
        for place in shape.places():
            caches = [HostCache(shape, place, group) for group in range(len(self.groups))]
            layouts = {group: cache.layout for group, cache in enumerate(caches) if cache.layout}
            pools = {g: Pool(library, layout, "m", "f", None) for g, layout in layouts.items()}
            for pool in pools.values():
                self.callback(pool.close)
            self.caches.append(caches)
            self.pools.append(pools)
        self.reports = collections.Counter()
        self.boxes = []

    def shuffled_tables(self, seed):
        return [
            random.Random(f"{seed} {group}").sample(range(BLOCKS), BLOCKS)
            for group in range(len(self.groups))
        ]

    def add(self, box):
        self.boxes.append(box)
        self.callback(box.close)

    def is_done(self, request_id):
        self.step()
        assert self.reports[request_id] <= len(self.boxes), "a rank reported it twice"
        return self.reports[request_id] == len(self.boxes)

    def wait(self, request_id, seconds=10):
        wait_for(lambda: self.is_done(request_id), f"every rank to report {request_id}", seconds)

    def stays_busy_with(self, request_id, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.step()
            time.sleep(0.01)
        return self.reports[request_id] == 0


class Prefill(Engine):
    def __init__(self, library, shape, options):
        super().__init__(library, shape)
        self.device_is_done = threading.Event()
        self.device_is_done.set()
        for pools in self.pools:
            sender = Sender(library, Peer("127.0.0.1", 0), options)
            self.add(Outbox(sender, pools, lambda: self.device_is_done.wait))
            for pool in pools.values():
                sender.prepare(pool)
        self.callback(self.device_is_done.set)
        sources = tuple(
            Source(group.kind, tuple(r for r, box in enumerate(self.boxes) if index in box.groups))
            for index, group in enumerate(self.groups)
        )
        senders = tuple(box.address for box in self.boxes)
        blank = Ticket(0, 0, options.lease_seconds, senders, sources)
        self.lender, self.prompts = Lender(self.groups, blank, STEP_TOKENS), {}

    def prompt(self, tokens):
        return Prompt(tokens, tokens, DIGEST)

    def compute(self, request_id, tokens, of=None):
        """So many of the prompt's tokens. With `of`, its length, a decode waits for the ticket."""
        tables = self.shuffled_tables(request_id)
        for caches in self.caches:
            for cache, blocks in zip(caches, tables, strict=True):
                cache.write(request_id, blocks, range(tokens))
        prompt = self.prompts[request_id] = self.prompt(of or tokens)
        return self.lender.advance(request_id, prompt, tokens, lambda: tables, bool(of))

    def hold(self, request_id):
        tables = self.shuffled_tables(request_id)
        return self.lender.hold(request_id, self.prompts[request_id], tables)

    def finish(self, request_id, tokens=40):
        self.compute(request_id, tokens)
        ticket = self.hold(request_id)
        self.step()
        return ticket

    def begin_step(self):
        orders = Orders()
        self.lender.write_orders(orders)
        for box in self.boxes:
            box.begin_step(orders)

    def step(self):
        self.begin_step()
        for box in self.boxes:
            box.end_step()
            self.reports.update(box.take_finished())


class Decode(Engine):
    def __init__(self, library, shape, options):
        super().__init__(library, shape)
        self.borrower, self.failed = Borrower(self.groups), set()
        self.tables = self.shuffled_tables("decode")
        self.zeroed, self.is_zeroed = set(), True
        for rank, pools in enumerate(self.pools):
            receiver = Receiver(library, options)
            self.add(Inbox(receiver, pools, rank == 0, self.zero))
            for pool in pools.values():
                receiver.prepare(pool)

    def zero(self, tails):
        self.zeroed.update(tails)
        return lambda: self.is_zeroed

    def admit(self, request_id, ticket, digest=DIGEST, is_announced=False):
        now = time.monotonic()
        self.borrower.admit(request_id, ticket, ticket.tokens + 1, digest, now, is_announced)

    def schedule(self, request_id, held=0):
        self.borrower.load(request_id, self.borrower.match(request_id, held), self.tables)
        self.step()

    def load(self, request_id, ticket, held=0, digest=DIGEST):
        """Whether it succeeded."""
        self.admit(request_id, ticket, digest)
        self.schedule(request_id, held)
        self.wait(request_id)
        return request_id not in self.failed

    def holds_only(self, request_id, *tokens, layers=None):
        """`tokens` are by group."""
        return all(
            cache.holds_only(request_id, blocks, own, layers)
            for caches in self.caches
            for cache, blocks, own in zip(caches, self.tables, tokens, strict=True)
        )

    def step(self):
        orders = Orders()
        self.borrower.write_orders(orders, time.monotonic())
        for box in self.boxes:
            box.carry_out(orders)
            finished, failed = box.take_finished()
            assert failed <= finished
            self.reports.update(finished)
            self.failed |= failed
