"""A turn is served where its history is: on decode, or on a rank that fetches it."""

import contextlib
import hashlib
import json
import random
import re
import struct

import pytest

from client import HAND_OFFS, cached_tokens, chat, run_baton, user, words
from harness.fleet import free_ports, wait_for
from harness.http import Call, fetch, fetch_ok
from mock_engine import RefusalError

SHARDED = ["--layout", "deepseek-v3.2", "--layers", 2, "--capacity-tokens", 16384]


def ids(seed, length):
    return random.Random(seed).choices(range(97, 123), k=length)


def body_of(prompt, **fields):
    return {"model": "m", "prompt": prompt, "temperature": 0, "max_tokens": 8, **fields}


def endless():
    return body_of(ids(3, 10), max_tokens=3000, ignore_eos=True, stream=True)


def complete(router, prompt, **fields):
    """The reply, and the request's record."""
    name = f"r{random.getrandbits(64)}"
    url = router.url + "/v1/completions"
    reply = fetch_ok(url, body_of(prompt, **fields), {"x-request-id": name})
    wait_for(router.is_idle, "the request to be counted")
    return reply, router.ask_admin(f"/requests/{name}")


def text(reply):
    return reply["choices"][0]["text"]


def generate(worker, prompt, **fields):
    sampling = {"temperature": 0, "max_new_tokens": 65, "ignore_eos": True}
    return fetch_ok(
        worker.url + "/generate", {"input_ids": prompt, "sampling_params": sampling, **fields}
    )


def run_check(fleet, *workers, **model):
    path = fleet.next_path("check.yaml")
    path.write_text(json.dumps(fleet.config(*workers, model=model)))
    return re.sub(" +", " ", run_baton("check", "--config", path).stdout)


def wait_for_blocks(router, role, blocks):
    def indexed():
        return sum(rank["indexed_blocks"] for rank in router.ranks(role))

    wait_for(lambda: indexed() >= blocks, "the events")


@pytest.fixture
def alone(fleet):
    """The reply of one worker with no cache."""
    return fleet.router(fleet.worker("both", "--sim-instant", "--no-prefix-cache"))


def test_a_second_turn_is_computed_on_decode_from_the_prompt_and_the_reply(fleet, alone):
    prefill = fleet.worker("prefill", "--sim-instant")
    decode = fleet.worker("decode", "--sim-instant", "--ranks", 2)
    router = fleet.router(prefill, decode)
    first = ids(1, 800)
    _, record = complete(router, first, max_tokens=65, ignore_eos=True)
    assert record["way"] == "prefill"
    wait_for_blocks(router, "decode", 54)

    second = first + generate(fleet.worker("both", "--sim-instant"), first)["output_ids"] + [97]
    reply, turn = complete(router, second)
    assert (turn["way"], turn["prefill"]) == ("decode", record["decode"])
    assert cached_tokens(reply) == turn["predicted_hit"] == 864
    assert turn["ways"]["decode"]["cost"] < turn["ways"]["prefill"]["cost"]
    assert text(reply) == text(complete(alone, second)[0])
    assert prefill.total("prompt_tokens_computed") == 800
    assert router.metric("baton_way_requests_total", 'way="decode"') == 1
    assert router.metric("baton_way_cost_seconds_total", 'taken="decode",way="prefill"') > 0

    reply, salted = complete(router, second, cache_salt="other")
    assert (salted["way"], cached_tokens(reply)) == ("prefill", 0)


def test_a_hand_off_goes_to_the_rank_that_holds_the_prefix_and_moves_only_the_rest(fleet, alone):
    decode = fleet.worker("decode", "--sim-instant", "--ranks", 4, "--page-size", 32)
    router = fleet.router(fleet.worker("prefill", "--sim-instant"), decode, model=HAND_OFFS)
    holder = complete(router, ids(1, 640))[1]["decode"]
    wait_for_blocks(router, "decode", 20)
    second = ids(1, 640) + ids(2, 50)
    reply, record = complete(router, second)
    assert (record["way"], record["decode"]) == ("prefill", holder)
    assert decode.total("prompt_tokens_received") == 690
    assert text(reply) == text(complete(alone, second)[0])


@pytest.fixture
def lent(fleet):
    """A fleet whose decode worker alone holds the first 2,000 tokens of the prompt."""

    def start(prefill_flags=(), decode_flags=()):
        prefill = fleet.worker("prefill", "--sim-instant", "--fetch-timeout", 0.5, *prefill_flags)
        lender = fleet.worker("decode", "--sim-instant", *decode_flags)
        router = fleet.router(prefill, lender, model=HAND_OFFS)
        generate(lender, ids(1, 2000))
        wait_for_blocks(router, "decode", 125)
        return router, prefill, lender, ids(1, 2000) + ids(2, 30)

    return start


@pytest.mark.parametrize("transport", [[], ["--no-shared-memory"]], ids=["shm", "tcp"])
def test_a_prefix_is_fetched_with_its_indexer_cache_across_shardings(lent, alone, transport):
    router, prefill, lender, prompt = lent(
        [*SHARDED, "--pp-size", 2, *transport], [*SHARDED, "--tp-size", 2]
    )
    reply, record = complete(router, prompt)
    assert (record["way"], record["reason"]) == ("fetch", "fetched")
    assert record["fetch"] == {"worker": lender.url, "rank": None, "tokens": 2000}
    assert cached_tokens(reply) == prefill.total("prompt_tokens_fetched") == 2000
    assert prefill.total("prompt_tokens_computed") == 30
    assert router.metric("baton_fetched_tokens_total") == 2000
    assert text(reply) == text(complete(alone, prompt)[0])
    wait_for_blocks(router, "prefill", 125)


def test_a_busy_rank_lends_without_finishing_its_step(fleet):
    flags = ["--sim-prefill-rate", 1000, "--fetch-timeout", 1]
    lender, asker = fleet.worker("both", *flags), fleet.worker("both", *flags)
    router = fleet.router(lender, asker)
    generate(lender, ids(1, 320), sampling_params={"max_new_tokens": 1})
    wait_for_blocks(router, "both", 20)
    with Call(router.url + "/v1/completions", body_of(ids(1, 320) + ids(3, 3500))):
        wait_for(lambda: lender.loads()[0]["num_running_reqs"], "the long prompt to start")
        wait_for(lambda: router.ranks("both")[0]["requests"], "it to be booked")
        reply = fetch_ok(router.url + "/v1/completions", body_of(ids(1, 320) + ids(2, 10)))
    assert cached_tokens(reply) == asker.total("prompt_tokens_fetched") == 320


def hint_for(hashes, lender):
    info = fetch_ok(lender.url + "/server_info")
    endpoint = info["kv_hint_sources"][0]["source_control_endpoint"].replace("*", "127.0.0.1")
    payload = {"source_control_endpoint": endpoint, "block_hashes": hashes}
    return {"actions": [{"action_type": "kv.fetch", "payload": payload}]}


def page_hashes(prompt, salt=""):
    digest = hashlib.sha256(b"sglang-cache-salt-v1\0" + salt.encode()).digest() if salt else b""
    hashes = []
    for start in range(0, len(prompt) - 15, 16):
        digest = hashlib.sha256(digest + struct.pack("<16I", *prompt[start : start + 16])).digest()
        hashes.append(int.from_bytes(digest[:8], "big"))
    return hashes


@pytest.mark.parametrize("fault", ["none", "gone", "salt", "layout", "secret", "frozen", "dead"])
def test_a_fetch_that_fails_is_computed_and_the_client_sees_nothing(fleet, key_file, fault):
    flags = {
        "layout": ["--layers", 3],
        "secret": ["--transfer-secret-file", key_file("another-fleet")],
    }
    lender = fleet.worker("both", "--sim-instant", *flags.get(fault, []))
    asker = fleet.worker("both", "--sim-instant", "--fetch-timeout", 0.5)
    prompt = ids(1, 330)
    generate(lender, prompt[:160] if fault == "gone" else prompt, cache_salt="a")
    salt = "b" if fault == "salt" else "a"
    hints = hint_for(page_hashes(prompt, salt), lender)
    if fault == "dead":
        lender.kill()
    with lender.frozen() if fault == "frozen" else contextlib.nullcontext():
        reply = generate(asker, prompt, cache_salt=salt, kv_hints=hints)
    assert reply["meta_info"]["cached_tokens"] == (320 if fault == "none" else 0)
    assert asker.total("fetches_failed") == (fault != "none")
    assert reply["output_ids"] == generate(asker, prompt, cache_salt="cold")["output_ids"]


def test_a_hint_for_another_salts_pages_fetches_nothing(fleet):
    lender, asker = fleet.worker("both", "--sim-instant"), fleet.worker("both", "--sim-instant")
    generate(lender, ids(1, 330), cache_salt="a")
    hints = hint_for(page_hashes(ids(1, 330), "a"), lender)
    reply = generate(asker, ids(1, 330), cache_salt="b", kv_hints=hints)
    assert reply["meta_info"]["cached_tokens"] == asker.total("prompt_tokens_fetched") == 0

    hints["actions"][0]["payload"]["block_hashes"] = [-1]
    status, error = fetch(asker.url + "/generate", {"input_ids": [1], "kv_hints": hints})
    assert status == 400
    assert "block_hashes" in error["error"]["message"]


def test_a_both_worker_is_the_decode_leg_of_a_prefill_worker(fleet, alone):
    prefill, both = fleet.worker("prefill", "--sim-instant"), fleet.worker("both")
    router = fleet.router(prefill, both)
    # Its running reply is what a prefill there would pause.
    with Call(router.url + "/v1/completions", endless()):
        wait_for(lambda: both.total("tokens_generated") > 1, "the reply to start")
        reply = fetch_ok(router.url + "/v1/completions", body_of(ids(1, 300)))
    assert both.total("prompt_tokens_received") >= 300
    assert text(reply) == text(complete(alone, ids(1, 300))[0])


def test_beside_decode_workers_a_both_worker_takes_hand_offs_only_if_it_is_told_to(fleet):
    prefill, decode, both = (
        fleet.worker(r, "--sim-instant") for r in ["prefill", "decode", "both"]
    )
    for is_told in [False, True]:
        both.settings = {"takes_handoffs": True} if is_told else {}
        report = run_check(fleet, prefill, decode, both)
        assert (f"{prefill.url} > {both.url} handed over" in report) == is_told
        assert (both.total("prompt_tokens_received") > 0) == is_told


def test_with_a_token_gap_no_long_prefill_pauses_a_running_reply(fleet):
    workers = fleet.worker("prefill"), fleet.worker("decode")
    router = fleet.router(*workers, model={"targets": {"token_gap": "100ms"}})
    # Past the router, which so times no prefill and keeps its first estimate of their speed.
    generate(workers[1], ids(1, 1500), sampling_params={"max_new_tokens": 1})
    wait_for_blocks(router, "decode", 93)

    def is_open(new_tokens):
        body = body_of(ids(1, 1500) + ids(2, new_tokens))
        return router.ask_admin("/explain", body)["ways"]["decode"] is not None

    with Call(router.url + "/v1/completions", endless()):
        wait_for(lambda: workers[1].total("tokens_generated") > 1, "the reply to start")
        assert is_open(20)
        assert not is_open(2500)


@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_a_vllm_decode_worker_is_sent_a_turn_alone(engine, serve, mode):
    prefill, decode = engine("vllm", "prefill"), engine("vllm", "decode", ranks=2)
    router = serve(prefill, decode, model={"mode": mode})
    chat(router, words(1, 800))
    wait_for_blocks(router, "decode", 50)
    turn = [user(words(1, 800)), {"role": "assistant", "content": "Yes"}, user("Go on")]
    assert cached_tokens(chat(router, turn)) == 816
    assert len(prefill.requests) == 1
    assert "do_remote_prefill" not in decode.requests[-1].get("kv_transfer_params", {})
    assert sorted(decode.served) == [0, 2]


@pytest.mark.parametrize("status", [400, 500])
def test_a_decode_worker_that_cannot_serve_alone_gets_hand_offs_and_stays(engine, serve, status):
    prefill, decode = engine("vllm", "prefill"), engine("vllm", "decode")
    router = serve(prefill, decode)
    complete(router, ids(1, 800))
    wait_for_blocks(router, "decode", 50)

    def check(exchange, usual=decode.check):
        usual(exchange)
        if "kv_transfer_params" not in exchange.body:
            raise RefusalError(status, {"error": {"message": "no ticket"}})

    decode.check = check
    records = [complete(router, ids(1, 810 + turn))[1] for turn in range(6)]
    assert [record["retries"] for record in records] == [1, 1, 1, 0, 0, 0]
    assert {record["way"] for record in records} == {"prefill"}


def test_vllm_is_told_the_p2p_port_of_the_rank_that_holds_the_prefix(engine, serve):
    port = free_ports(2)
    prefill = engine("vllm", "prefill", settings={"p2p_port": 5710})
    decode = engine("vllm", "decode", ranks=2, settings={"p2p_port": port})
    router = serve(prefill, decode, model=HAND_OFFS)
    decode.compute(1, (None, None), ids(1, 800))
    wait_for_blocks(router, "decode", 50)
    complete(router, ids(1, 810))
    (sent,) = prefill.requests
    source = {"kv_request_id": sent["request_id"], "remote_host": "127.0.0.1"}
    assert sent["kv_transfer_params"].pop("transfer_id")
    assert sent["kv_transfer_params"] == {
        "do_remote_decode": True,
        "do_remote_prefill": False,
        "remote_kv_source": source | {"remote_port": port + 1},
    }


def test_check_says_which_ways_are_open_and_what_would_open_the_rest(fleet, engine):
    pair = fleet.worker("prefill", "--sim-instant"), fleet.worker("decode", "--sim-instant")
    assert "decode yes\n fetch yes\n" in run_check(fleet, *pair)
    assert "fetch no set routing.fetch to true" in run_check(fleet, *pair, routing={"fetch": False})
    forgetful = fleet.worker("decode", "--sim-instant", "--no-prefix-cache")
    assert f"decode no {forgetful.url}: turn its" in run_check(fleet, pair[0], forgetful)

    report = run_check(fleet, engine("vllm", "prefill"), engine("vllm", "decode"))
    assert "decode yes\n fetch no" in report
    assert "p2p_port" in report
