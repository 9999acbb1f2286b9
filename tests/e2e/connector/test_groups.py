"""Windows, chunks and recurrent states beside full attention, against the real libbaton_kv."""

from dataclasses import replace

import pytest

from baton_vllm.groups import Group, Keeps
from baton_vllm.layout import Place, UnsupportedError
from baton_vllm.library import LibraryError
from baton_vllm.orders import Tail
from baton_vllm.states import StatePart, describe_states
from host_cache import Shape
from host_engines import Decode, Prefill

WINDOW, CHUNK, STATE = Group(Keeps.WINDOW, 8, 20), Group(Keeps.CHUNK, 8, 32), Group(Keeps.STATE, 32)
MIXED = Shape(layers=4, groups=(None, WINDOW, CHUNK, STATE))

PAIRS = {
    "alike": (MIXED, MIXED),
    "stages that lack groups": (replace(MIXED, pp=4), replace(MIXED, pp=2, tp=2)),
    "tp 4 to 2, with each state's channels together": (
        replace(MIXED, tp=4, order="BNH"),
        replace(MIXED, tp=2, order="BNH"),
    ),
    "other blocks": (
        MIXED,
        replace(MIXED, block_size=32, groups=(None, WINDOW, CHUNK, Group(Keeps.STATE, 16))),
    ),
}


@pytest.mark.parametrize(
    ("tokens", "held", "window", "chunk"),
    [(1, 0, 0, 0), (64, 0, 40, 64), (107, 32, 80, 96), (107, 96, 96, 96)],
)
@pytest.mark.parametrize("pair", PAIRS)
def test_each_group_gets_just_what_the_next_token_reads(start, pair, tokens, held, window, chunk):
    prefill, decode = start(Prefill, PAIRS[pair][0]), start(Decode, PAIRS[pair][1])
    assert decode.load("r", prefill.finish("r", tokens), held)
    assert decode.holds_only("r", *(range(first, tokens) for first in (held, window, chunk, 0)))
    prefill.wait("r")


@pytest.mark.parametrize(
    "ours",
    [
        replace(MIXED, groups=(None, replace(WINDOW, block_size=16), CHUNK, STATE)),
        replace(MIXED, groups=(None,)),
        replace(MIXED, layers=8),
        replace(MIXED, order="BNH"),
    ],
)
def test_groups_that_do_not_fit_each_other_fail_and_free_prefill(start, ours):
    prefill, decode = start(Prefill, replace(MIXED, pp=2)), start(Decode, ours)
    assert not decode.load("r", prefill.finish("r"))
    prefill.wait("r")


def test_every_group_arrives_by_reads_over_libfabric(start, caplog):
    caplog.set_level("INFO")
    fabric = {"transports": "fabric", "fabric_provider": "tcp"}
    try:
        prefill = start(Prefill, replace(MIXED, pp=2), **fabric)
    except LibraryError as error:
        pytest.skip(f"libfabric cannot be used: {error}")
    decode = start(Decode, MIXED, **fabric)
    assert decode.load("r", prefill.finish("r", 107))
    assert decode.holds_only("r", *(range(first, 107) for first in (0, 80, 96, 0)))
    assert "loads caches by fabric" in caplog.text


def test_a_state_is_refused_for_a_ticket_of_another_length(start):
    only_state = Shape(layers=1, groups=(STATE,))
    prefill, decode = start(Prefill, only_state), start(Decode, only_state)
    assert not decode.load("r", replace(prefill.finish("r", 40), tokens=39))
    assert decode.holds_only("r", [])


def test_a_load_is_reported_only_once_its_last_blocks_are_zeroed(start):
    prefill, decode = start(Prefill, MIXED), start(Decode, MIXED)
    decode.is_zeroed = False
    decode.admit("r", prefill.finish("r", 40))
    decode.schedule("r")
    prefill.wait("r")
    assert decode.stays_busy_with("r", 0.1)
    assert decode.zeroed == {Tail(group=0, block=decode.tables[0][2], tokens=8)}
    decode.is_zeroed = True
    decode.wait("r")


def test_a_prompt_with_nothing_to_hand_over_is_reported_at_once(start):
    prefill = start(Prefill, MIXED)
    assert prefill.finish("r", 0).parts() == []
    assert prefill.is_done("r")


def test_a_states_runs_do_not_depend_on_the_ranks_and_copies_are_known():
    def runs(tp, channels, max_shards=None):
        shape, strides = (9, channels, 3, 2), (1 << 20, 6, 2, 1)
        part = StatePart("layers.3.mixer", "conv/B", 64, shape, strides, max_shards)
        (plane,) = describe_states([part], Place(tp_size=tp)).planes
        return plane.heads, plane.row_bytes

    assert {runs(tp, 8192 // tp) for tp in (1, 2, 16)} == {(16, 3072)}
    assert {runs(1, 256, 2), runs(2, 128, 2), runs(8, 128, 2)} == {(2, 768)}


def test_a_state_with_gaps_is_refused_by_name():
    part = StatePart("layers.3.mixer", "conv", 64, (9, 4, 3, 2), (1024, 8, 2, 1))
    with pytest.raises(UnsupportedError, match="layers.3.mixer: its state conv has shape"):
        describe_states([part], Place())
