"""The connector's workers against the real libbaton_kv, driven by its scheduler's decisions."""

import ctypes
import json
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from baton_vllm import library as binding
from baton_vllm.library import Library, LibraryError, Receiver, Sender
from baton_vllm.ticket import Peer
from harness.fleet import BUILD
from host_cache import BLOCKS, CPU, OPAQUE, V32, Shape
from host_engines import LIBRARY, OPTIONS, PLAIN, Decode, Prefill

INCLUDE = Path(__file__).resolve().parents[3] / "include"


PAIRS = {
    "alike": (PLAIN, PLAIN),
    "other orders": (Shape(order="BNH"), Shape(order="HBN")),
    "larger pages": (PLAIN, Shape(block_size=32, page_tokens=32)),
    "split blocks": (Shape(block_size=64), Shape(block_size=32, page_tokens=8)),
    "tp 4 to 2": (Shape(tp=4), Shape(tp=2, order="BNH")),
    "tp 1 to copies": (Shape(order="BNH"), Shape(tp=8)),
    "copies and stages": (Shape(tp=8, pp=2), Shape(tp=2, pp=3)),
    "v3.2": (Shape(V32, tp=2, pp=2, block_size=64, page_tokens=64), Shape(V32, tp=2)),
    "the cpu's pages": (Shape(CPU, tp=2), Shape(CPU, tp=4, block_size=32)),
    "opaque pages": (Shape(OPAQUE, tp=2, pp=2), Shape(OPAQUE, tp=2)),
}


@pytest.mark.parametrize(("tokens", "held"), [(1, 0), (64, 0), (65, 64), (150, 32)])
@pytest.mark.parametrize("pair", PAIRS)
def test_every_byte_after_the_prefix_arrives_and_no_other_is_written(start, pair, tokens, held):
    prefill, decode = start(Prefill, PAIRS[pair][0]), start(Decode, PAIRS[pair][1])
    assert decode.load("r", prefill.finish("r", tokens), held)
    assert decode.holds_only("r", range(held, tokens))
    prefill.wait("r")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (Shape(OPAQUE, tp=2), Shape(OPAQUE, tp=4)),
        (Shape(CPU), Shape(CPU, block_size=32, page_tokens=32)),
        (Shape(CPU), PLAIN),
        (Shape(V32[:1]), Shape(V32)),
        (Shape(layers=2), PLAIN),
    ],
)
def test_caches_that_do_not_fit_each_other_fail_and_free_prefill(start, theirs, ours):
    prefill, decode = start(Prefill, theirs), start(Decode, ours)
    assert not decode.load("r", prefill.finish("r"))
    assert decode.holds_only("r", [])
    prefill.wait("r")


@pytest.mark.parametrize(("tls", "name"), [(False, "tcp"), (True, "tls")])
def test_each_side_logs_its_transport_once(start, caplog, tls, name):
    caplog.set_level("INFO")
    prefill, decode = start(Prefill), start(Decode, transports="tcp", tls=tls)
    for request_id in "ab":
        assert decode.load(request_id, prefill.finish(request_id))
        prefill.wait(request_id)
    told = sorted(line.split(" (")[0] for line in caplog.messages)
    assert told == [f"BatonConnector {verb} caches by {name}" for verb in ("loads", "sends")]


def test_nothing_is_read_before_the_device_is_done(start):
    prefill, decode = start(Prefill), start(Decode)
    prefill.device_is_done.clear()
    decode.admit("r", prefill.finish("r"))
    decode.schedule("r")
    assert decode.stays_busy_with("r", 0.3)
    assert decode.holds_only("r", [])
    prefill.device_is_done.set()
    decode.wait("r")
    assert decode.holds_only("r", range(40))


def test_decode_may_come_before_the_offer_and_the_report_waits_for_the_hold(start):
    prefill, decode = start(Prefill), start(Decode)
    ticket = prefill.compute("r", 40)
    decode.admit("r", ticket)
    decode.schedule("r")
    assert decode.stays_busy_with("r", 0.2)
    prefill.step()
    decode.wait("r")
    assert decode.holds_only("r", range(40))
    assert prefill.stays_busy_with("r", 0.2)
    prefill.hold("r")
    prefill.wait("r")
    # The scheduler has not heard of that yet.
    prefill.lender.release(ticket.room)
    assert prefill.is_done("r")


def test_an_offer_that_is_withdrawn_is_never_reported(start):
    prefill, decode = start(Prefill), start(Decode)
    ticket = prefill.compute("r", 40)
    prefill.step()
    prefill.lender.withdraw("r")
    assert prefill.stays_busy_with("r", 0.1)
    assert not decode.load("r", ticket)


def test_a_release_frees_every_rank_and_a_late_decode_fails_at_once(start, caplog):
    prefill, decode = start(Prefill, Shape(tp=2, pp=2)), start(Decode)
    ticket = prefill.finish("r")
    assert prefill.stays_busy_with("r", 0.1)
    prefill.lender.release(ticket.room)
    prefill.wait("r")
    assert not caplog.text
    assert not decode.load("r", ticket)
    assert "the router released the cache" in caplog.text


def test_a_ticket_that_is_used_again_fails_at_once(start, caplog):
    prefill, decode = start(Prefill, Shape(tp=2)), start(Decode)
    ticket = prefill.finish("r")
    assert decode.load("r", ticket)
    prefill.wait("r")
    time.sleep(0.3)  # for the library to sweep its rooms
    assert not decode.load("again", ticket)
    assert "used already" in caplog.text


def test_a_lease_runs_out_and_a_late_decode_gets_nothing(start, caplog):
    prefill, decode = start(Prefill, Shape(tp=2), lease_seconds=0.2), start(Decode)
    ticket = prefill.finish("r")
    prefill.wait("r")
    assert "lease" in caplog.text
    assert not decode.load("r", ticket)
    assert decode.holds_only("r", [])


def test_a_request_that_waits_on_decode_keeps_its_lease(start):
    prefill, decode = start(Prefill, Shape(tp=2), lease_seconds=1), start(Decode)
    decode.admit("r", prefill.finish("r"))
    assert decode.stays_busy_with("r", 2.5)
    assert not prefill.is_done("r")
    decode.schedule("r")
    decode.wait("r")
    assert (decode.failed, decode.holds_only("r", range(40))) == (set(), True)


@pytest.mark.parametrize("offered", [True, False])
def test_a_request_that_leaves_decodes_queue_frees_prefill(start, offered):
    prefill, decode = start(Prefill, Shape(tp=2)), start(Decode)
    decode.admit("r", prefill.compute("r", 40))
    prefill.hold("r")
    if offered:
        prefill.step()
    decode.borrower.drop("r", "aborted")
    assert decode.stays_busy_with("r", 0.2)
    prefill.wait("r")


def test_an_aborted_load_is_reported_and_frees_prefill(start):
    prefill, decode = start(Prefill), start(Decode, Shape(tp=2))
    prefill.device_is_done.clear()
    decode.admit("r", prefill.finish("r"))
    decode.schedule("r")
    for box in decode.boxes:
        box.abort(["r", "unknown"])
    decode.wait("r")
    prefill.device_is_done.set()
    prefill.wait("r")
    assert (decode.failed, decode.holds_only("r", [])) == ({"r"}, True)


def test_another_prompt_or_another_secret_gets_no_byte(start, caplog):
    prefill, decode = start(Prefill), start(Decode)
    stranger = start(Decode, secret=b"what nobody else knows")
    ticket = prefill.finish("r")
    assert not stranger.load("r", ticket)
    assert "secret" in caplog.text
    assert prefill.stays_busy_with("r", 0.2)
    assert not decode.load("r", ticket, digest=1)
    assert stranger.holds_only("r", [])
    assert decode.holds_only("r", [])
    prefill.wait("r")


@pytest.mark.parametrize("connected", [True, False])
def test_a_prefill_that_is_gone_fails_the_load(start, connected):
    prefill, decode = start(Prefill), start(Decode)
    decode.admit("r", prefill.compute("r", 40))
    if connected:
        decode.schedule("r")
        assert decode.stays_busy_with("r", 0.1)
    prefill.close()
    if not connected:
        decode.schedule("r")
    decode.wait("r")
    assert decode.failed == {"r"}


def test_blocks_outside_the_pool_fail_one_request_on_either_side(start):
    prefill, decode = start(Prefill), start(Decode)
    ticket = prefill.lender.hold("bad offer", prefill.prompt(16), [[BLOCKS]])
    prefill.wait("bad offer")
    assert not decode.load("bad offer", ticket)

    good, decode.tables = decode.tables, [[BLOCKS] * 3]
    assert not decode.load("bad load", prefill.finish("bad load"))
    prefill.wait("bad load")

    decode.tables = good
    assert decode.load("r", prefill.finish("r"))
    assert decode.holds_only("r", range(40))


def test_the_librarys_errors_and_a_closed_handle_are_exceptions(library):
    with pytest.raises(LibraryError, match="secret"):
        Receiver(library, replace(OPTIONS, secret=b"short"))
    sender = Sender(library, Peer("127.0.0.1", 0), OPTIONS)
    with pytest.raises(LibraryError, match="in use"):
        Sender(library, sender.address, OPTIONS)
    sender.close()
    sender.close()
    with pytest.raises(LibraryError, match="the sender is closed"):
        sender.refuse(1, "late")


@pytest.mark.parametrize("path", ["/no/such/libbaton_kv.so.1", "libm.so.6"])
def test_a_missing_library_says_how_to_name_one(path):
    with pytest.raises(LibraryError, match="kv_connector_extra_config.library"):
        Library(path)


@pytest.mark.usefixtures("library")
def test_a_library_that_is_too_old_is_refused(monkeypatch):
    monkeypatch.setattr(binding, "ABI_VERSION", 1000)
    with pytest.raises(LibraryError, match=r"has ABI version \d+, and 1000 is needed"):
        Library(LIBRARY)


def test_the_bindings_structs_are_the_headers():
    checks = ['#include "baton/transfer/baton_kv.h"']
    for name in ["Plane", "Layout", "Options", "Peer", "Manifest"]:
        ours, theirs = getattr(binding, f"_{name}"), f"baton_kv_{name.lower()}"
        checks.append(f"static_assert(sizeof({theirs}) >= {ctypes.sizeof(ours)});")
        for field, kind in ours._fields_:
            offset, size = getattr(ours, field).offset, ctypes.sizeof(kind)
            checks.append(f"static_assert(offsetof({theirs}, {field}) == {offset});")
            checks.append(f"static_assert(sizeof({theirs}::{field}) == {size});")
    checks += [f"static_assert(BATON_KV_{p.name} == {p.value});" for p in binding.Phase]

    compiler = json.loads((BUILD / "compile_commands.json").read_text())[0]["command"].split()[0]
    command = [compiler, "-std=c++17", "-fsyntax-only", "-I", INCLUDE, "-x", "c++", "-"]
    result = subprocess.run(command, input="\n".join(checks), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
