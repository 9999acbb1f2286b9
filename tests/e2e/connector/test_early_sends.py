"""What moves while prefill still runs: the ticket, the chunks, and each chunk's layers."""

import contextlib
from dataclasses import replace

import pytest

from baton_vllm.groups import Group, Keeps
from baton_vllm.layers import LayerProgress
from baton_vllm.leases import Borrower
from baton_vllm.notices import Announcer, Listener
from baton_vllm.ticket import Peer, Source, Ticket, TicketError
from harness.fleet import wait_for
from host_cache import CPU, Shape
from host_engines import DIGEST, OPTIONS, Decode, Prefill

SENDERS = tuple(Peer(f"10.0.{rank // 8}.1", 40000 + 7 * rank) for rank in range(256))
TICKET = Ticket(7, 700, 30, SENDERS, (Source("full attention", tuple(range(256))),) * 6, (512,))


def layer(number):
    return f"model.layers.{number}.self_attn.attn"


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (Shape(tp=2, pp=2), Shape(block_size=64, page_tokens=64)),
        (Shape(CPU), Shape(CPU, block_size=32)),
    ],
)
def test_each_chunk_arrives_before_the_next_is_computed(start, theirs, ours):
    prefill, decode = start(Prefill, theirs), start(Decode, ours)
    decode.admit("r", prefill.compute("r", 48, of=160))
    decode.schedule("r")
    for tokens in (48, 96, 144, 160):
        assert not decode.is_done("r")
        prefill.compute("r", tokens, of=160)
        prefill.step()
        wait_for(lambda n=tokens: decode.holds_only("r", range(n)), f"{tokens} tokens")
    decode.wait("r")
    prefill.hold("r")
    prefill.wait("r")
    assert not decode.failed


def test_layers_arrive_before_the_step_ends_and_only_once_the_device_is_done(start):
    prefill, decode = start(Prefill), start(Decode)
    decode.admit("r", prefill.compute("r", 40))
    decode.schedule("r")
    prefill.device_is_done.clear()
    prefill.begin_step()
    for number in range(3):
        prefill.boxes[0].on_layer(layer(number))
    assert decode.stays_busy_with("r", 0.1)
    assert decode.holds_only("r", [])

    prefill.device_is_done.set()
    wait_for(lambda: decode.holds_only("r", range(40), layers=[0, 1]), "the first layers")
    assert decode.stays_busy_with("r", 0.1)
    prefill.step()
    decode.wait("r")
    assert (decode.failed, decode.holds_only("r", range(40))) == (set(), True)


def test_a_preempted_prefill_fails_decode_before_its_step_runs_and_then_serves_anew(start):
    shape = Shape(layers=2, groups=(None, Group(Keeps.STATE, 16)))
    prefill, decode = start(Prefill, shape), start(Decode, shape)
    decode.admit("early", prefill.compute("r", 48, of=100))
    decode.schedule("early")
    prefill.step()
    prefill.lender.withdraw("r")
    prefill.begin_step()
    decode.wait("early")
    assert decode.failed == {"early"}
    assert decode.load("r", prefill.finish("r", 100))
    assert decode.holds_only("r", range(100), range(100))
    prefill.wait("r")


def finish_in_steps(prefill):
    for tokens in (96, 144, 160):
        prefill.compute("r", tokens, of=160)
        prefill.step()
    ticket = prefill.hold("r")
    prefill.step()
    return ticket


@pytest.mark.parametrize("fate", ["timed out", "expired", "refused", "unused"])
def test_the_replys_ticket_loads_whatever_became_of_the_announced_one(start, fate):
    shape = Shape(pp=2, layers=4, groups=(None, Group(Keeps.STATE, 16)))
    prefill = start(Prefill, shape, lease_seconds=1 if fate == "expired" else 60)
    decode = start(Decode, shape, timeout_seconds=1)
    announced = prefill.compute("r", 48, of=160)
    prefill.step()
    if fate == "expired":
        assert prefill.stays_busy_with("r", 1.5)
    elif fate != "unused":
        decode.admit("early", announced, is_announced=True)
    if fate == "refused":
        decode.borrower.drop("early", "it was aborted")
        decode.step()
    if fate == "timed out":
        decode.schedule("early")
        decode.wait("early")
        assert decode.failed == {"early"}

    ticket = finish_in_steps(prefill)
    assert prefill.stays_busy_with("r", 0.1)
    assert decode.load("r", ticket)
    assert decode.holds_only("r", range(160), range(160))
    prefill.wait("r")


@pytest.mark.parametrize("end", ["loads", "needs none", "recomputes", "is released"])
def test_the_replys_ticket_keeps_no_blocks_once_no_second_call_can_come(start, end):
    prefill, decode = start(Prefill), start(Decode)
    decode.borrower = Borrower(decode.groups, recomputes=end == "recomputes")
    announced = prefill.compute("r", 48, of=160)
    if end != "is released":
        digest = 1 if end == "recomputes" else DIGEST
        decode.admit("early", announced, digest, is_announced=True)
        decode.schedule("early", held=160 if end == "needs none" else 0)
    ticket = finish_in_steps(prefill)
    if end == "is released":
        prefill.lender.release(ticket.room)
    elif end != "needs none":
        decode.wait("early")
    prefill.wait("r")
    assert decode.failed == ({"early"} if end == "recomputes" else set())


def test_a_layer_that_is_not_reported_holds_back_all_above_it():
    def marks(layers, reported):
        progress = LayerProgress(layers)
        return [mark for name in reported if (mark := progress.advance(name))]

    layers = {layer(number): number for number in range(32, 64)}
    assert marks(layers, layers) == [36, 40, 44, 48, 52, 56, 60]
    assert marks(layers | {"draft.41": 41}, layers) == [36, 40]
    assert marks(layers, reversed(layers)) == []


@pytest.fixture
def ends(library):
    with (
        contextlib.closing(Announcer(library, Peer("127.0.0.1", 0), OPTIONS)) as announcer,
        contextlib.closing(Listener(library, replace(OPTIONS, timeout_seconds=0.01))) as listener,
    ):
        yield announcer, listener


def test_a_ticket_reaches_a_decode_that_came_first_or_last(ends):
    announcer, listener = ends
    listener.expect("first", announcer.address, 1, digest=5)
    announcer.announce(2, 5, TICKET)
    listener.expect("last", announcer.address, 2, digest=5)
    assert wait_for(lambda: listener.take("last"), "the notice") == TICKET
    assert listener.take("first") is None
    announcer.announce(1, 5, TICKET)
    assert wait_for(lambda: listener.take("first"), "the notice") == TICKET


@pytest.mark.parametrize("cause", ["digest", "did not finish", "refused|connect"])
def test_a_notice_that_will_not_come_fails_with_its_cause(ends, cause):
    announcer, listener = ends
    if cause == "digest":
        announcer.announce(1, 6, TICKET)
    elif cause == "did not finish":
        announcer.refuse(1, "prefill did not finish")
    else:
        announcer.close()
    listener.expect("r", announcer.address, 1, digest=5)
    with pytest.raises(TicketError, match=f"no ticket came from prefill: .*({cause})"):
        wait_for(lambda: listener.take("r"), "the failure")
