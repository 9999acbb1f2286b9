"""A later turn on the official engines: on decode alone, by a fetch, or by a shorter hand-off."""

import contextlib
import json
import os
import re
import signal
import subprocess
import uuid

import msgpack
import pytest

import tiny_model
from client import cached_tokens, outlast_guesses
from harness.fleet import Fleet, free_ports, wait_for
from harness.http import Call, fetch_ok, fetch_text
from real_engines.connector_servers import (
    NO_DECODE,
    complete,
    completion,
    first_computed,
    prompt_of,
    up,
    vllm_environment,
    wait_until_idle,
)
from real_engines.real_fleet import ENVIRONMENT_SETTINGS, environment
from real_engines.record import Forwarder, event_history, tap
from real_engines.sglang_server import STUB, SglangServer
from real_engines.vllm_server import KV_ROLES, VllmServer

# Only these are written, so that a reply's text gives its tokens.
LETTERS = {"logit_bias": dict.fromkeys(map(str, range(97, 123)), 50)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_model.write_with_weights(tmp_path_factory.mktemp("ways") / "model", "llama")


@pytest.fixture
def fleet(model, tmp_path):
    with contextlib.closing(Fleet(tmp_path, model)) as fleet:
        yield fleet
        fleet.wait_until_idle()


def ask(router, prompt, **fields):
    """The reply's text, its cached tokens, and the request's record."""
    name = uuid.uuid4().hex
    body = completion(prompt, **LETTERS, **fields)
    reply = fetch_ok(router.url + "/v1/completions", body, {"x-request-id": name})
    wait_for(router.is_idle, "the request to be counted")
    return reply["choices"][0]["text"], cached_tokens(reply), router.ask_admin(f"/requests/{name}")


def first_turn(router, seed, **fields):
    """Returns the next turn's prompt, of which decode holds 800 tokens and 64 of the reply."""
    prompt = prompt_of(seed, 800)
    text, cached, record = ask(router, prompt, max_tokens=70, **fields)
    assert (len(text), cached, record["way"]) == (70, 0, "prefill")
    outlast_guesses()
    return prompt + list(text.encode()) + prompt_of("more", 20), record


def cold(server, prompt, **fields):
    """The text with no transfer and no cache."""
    return complete(server, prompt, cache_salt=uuid.uuid4().hex, **LETTERS, **fields)


def with_p2p(role):
    offloading = {
        "spec_name": "TieringOffloadingSpec",
        "cpu_bytes_to_use": 64 << 20,
        "offload_prompt_only": False,
        "secondary_tiers": [{"type": "p2p"}],
    }
    connectors = [
        {"kv_connector": "NixlConnector", "kv_role": KV_ROLES[role], "kv_buffer_device": "cpu"},
        {
            "kv_connector": "OffloadingConnector",
            "kv_role": "kv_both",
            "kv_connector_extra_config": offloading,
        },
    ]
    return {
        "kv_connector": "MultiConnector",
        "kv_role": "kv_both",
        "kv_connector_extra_config": {"connectors": connectors},
    }


@pytest.fixture(scope="module")
def vllm(model):
    """Gives servers by name, and starts each when it is first wanted."""
    servers = {}

    def start(name):
        role, _, has_p2p = name.partition("+")
        options = {"connector": {"kv_connector": "NixlConnector"}}
        if has_p2p:
            port = free_ports()
            variables = {"VLLM_P2P_SIDE_CHANNEL_HOST": "127.0.0.1"}
            variables["VLLM_P2P_SIDE_CHANNEL_PORT"] = port
            options = {"connector": with_p2p(role), "environment": variables}
        log = model.parent / f"vllm-{name}.log"
        server = VllmServer(vllm_environment(), model, role, log, **options)
        stack.callback(server.stop)
        server.settings = {"p2p_port": port} if has_p2p else {}
        return server

    def get(*names):
        servers.update({name: start(name) for name in names if name not in servers})
        return up(*(servers[name] for name in names))

    with contextlib.ExitStack() as stack:
        yield get


@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_vllm_decode_serves_a_turn_alone_from_the_prompt_and_the_reply(vllm, fleet, mode):
    prefill, decode = vllm("prefill", "decode")
    router = fleet.router(prefill, decode, model={"mode": mode})
    prompt, _ = first_turn(router, f"alone{mode}")
    before = prefill.computed()
    (text, cached, record), first = first_computed(decode, lambda: ask(router, prompt))
    assert (record["way"], record["retries"]) == ("decode", 0)
    assert record["predicted_hit"] == record["reported_hit"] == cached == first == 864
    assert prefill.computed() == before
    assert text == cold(prefill, prompt)
    wait_until_idle(prefill, decode)


def test_a_vllm_both_worker_takes_a_hand_off_and_serves_the_next_turn_alone(vllm, fleet):
    prefill, both = vllm("prefill", "both")
    router = fleet.router(prefill, both)
    before = len(both.computed())
    # Its running reply is what a prefill there would pause.
    both.set_step_delay(0.01)
    running = completion([1], max_tokens=4000, ignore_eos=True, stream=True)
    with Call(router.url + "/v1/completions", running):
        wait_for(lambda: both.metric("num_requests_running"), "the reply to start")
        prompt = prompt_of("both", 800)
        text = complete(router, prompt, max_tokens=390, **LETTERS)
    both.set_step_delay(0)
    assert (799, 800) in both.computed()[before:]
    assert (0, 800) not in both.computed()[before:]
    assert text == cold(prefill, prompt, max_tokens=390)

    outlast_guesses()
    prompt += list(text.encode()) + prompt_of("more", 20)
    (text, cached, record), first = first_computed(both, lambda: ask(router, prompt))
    assert record["prefill"]["worker"] == both.url
    assert record["predicted_hit"] == cached == first == 800 + 384
    assert text == cold(prefill, prompt)
    wait_until_idle(prefill, both)


def lend(fleet, other, decode, seed, **fields):
    """A prompt whose start only `decode` and `other` hold."""
    return first_turn(fleet.router(other, decode), seed, **fields)[0]


@pytest.mark.parametrize("fields", [{}, {"cache_salt": "a"}], ids=["plain", "salted"])
def test_vllm_prefill_fetches_what_decode_received_and_wrote(vllm, fleet, fields):
    other, prefill, decode = vllm("prefill", "prefill+p2p", "decode+p2p")
    router = fleet.router(prefill, decode, model=NO_DECODE)
    # vLLM computes the prompt while its connection to a new peer is being made.
    ask(router, lend(fleet, other, decode, f"connect{fields}", **fields), **fields)

    prompt = lend(fleet, other, decode, f"fetch{fields}", **fields)
    before = len(decode.computed())
    (text, cached, record), first = first_computed(prefill, lambda: ask(router, prompt, **fields))
    assert (record["way"], record["fetch"]["worker"]) == ("fetch", decode.url)
    assert record["fetch"]["tokens"] == record["reported_hit"] == cached == first == 864
    assert decode.computed()[before] == (len(prompt) - 1, len(prompt))
    assert text == cold(prefill, prompt)
    wait_until_idle(prefill, decode)


def test_vllm_prefill_computes_the_prompt_if_nothing_listens_on_the_port(vllm, fleet, monkeypatch):
    other, prefill, decode = vllm("prefill", "prefill+p2p", "decode+p2p")
    monkeypatch.setitem(decode.settings, "p2p_port", free_ports())
    router = fleet.router(prefill, decode, model=NO_DECODE)
    prompt = lend(fleet, other, decode, "nobody")
    (text, cached, record), first = first_computed(prefill, lambda: ask(router, prompt))
    assert (record["way"], record["retries"], cached, first) == ("fetch", 0, 0, 0)
    assert text == cold(prefill, prompt)
    wait_until_idle(prefill, decode)


def test_vllm_prefill_computes_the_prompt_if_its_source_hangs_or_dies(vllm):
    prefill, source = vllm("prefill+p2p", "both+p2p")
    peer = {"remote_host": "127.0.0.1", "remote_port": source.settings["p2p_port"]}

    def held():
        prompt = prompt_of(uuid.uuid4().hex, 810)
        return prompt, complete(source, prompt)

    def hit(prompt, text):
        params = {"remote_kv_source": peer | {"kv_request_id": uuid.uuid4().hex}}
        body = completion(prompt, kv_transfer_params=params)
        reply = fetch_ok(prefill.url + "/v1/completions", body)
        assert reply["choices"][0]["text"] == text
        return cached_tokens(reply)

    wait_for(lambda: hit(*held()) == 800, "a fetch to work")
    turn = held()
    os.killpg(source.popen.pid, signal.SIGSTOP)
    assert hit(*turn) == 0
    os.killpg(source.popen.pid, signal.SIGCONT)

    wait_for(lambda: hit(*held()) == 800, "a fetch to work again")
    turn = held()
    source.stop()
    assert hit(*turn) == 0
    wait_until_idle(prefill)


@pytest.fixture(scope="module")
def sglang(model):
    """A prefill, a decode with two ranks and a radix cache, and a decode without one."""
    if not environment("sglang"):
        pytest.skip(f"{ENVIRONMENT_SETTINGS['sglang']} names no environment")

    def start(name, role, *flags, ranks=1):
        basics = environment("sglang"), model, role, model.parent / f"sglang-{name}.log"
        server = SglangServer(*basics, ranks=ranks, flags=["--enable-cache-report", *flags])
        stack.callback(server.stop)
        return server

    with contextlib.ExitStack() as stack:
        yield up(
            start("prefill", "prefill"),
            start("radix", "decode", "--disaggregation-decode-enable-radix-cache", ranks=2),
            start("plain", "decode"),
        )


def indexed_blocks(router):
    return [rank["indexed_blocks"] for rank in router.ranks("decode")]


def test_sglang_hands_off_to_the_decode_rank_that_holds_the_prefix(sglang, fleet):
    prefill, radix, plain = sglang
    forgetful = fleet.router(prefill, plain)
    with tap(radix) as decode:
        router = fleet.router(prefill, decode)
        outlast_guesses()
        before = sum(indexed_blocks(router))
        turns = [first_turn(router, f"radix{i}") for i in range(4)]
        assert {record["decode"]["rank"] for _, record in turns} == {0, 1}
        assert sum(indexed_blocks(router)) - before == 4 * 864 // 16

        for prompt, earlier in (turns[i] for i in (1, 3, 0, 2)):
            text, cached, record = ask(router, prompt)
            assert (record["way"], record["decode"]) == ("prefill", earlier["decode"])
            # baton reports prefill's hit. Decode's own reply has the larger of the two.
            assert record["predicted_hit"] == record["reported_hit"] == cached == 800
            assert set(re.findall(r'"cached_tokens": ?(\d+)', decode.legs[-1]["reply"])) == {"864"}
            assert text == ask(forgetful, prompt, cache_salt="cold")[0]


def test_sglang_decode_without_the_flag_is_taken_to_hold_nothing(sglang, fleet):
    prefill, radix, plain = sglang
    for server, has_cache in [(radix, True), (plain, False)]:
        info = fetch_ok(server.url + "/server_info")
        assert info["disaggregation_decode_enable_radix_cache"] is has_cache
        assert info["disable_radix_cache"] is not has_cache
    router = fleet.router(prefill, plain)
    first_turn(router, "plain")
    assert indexed_blocks(router) == [0]


class WithKvcr(Forwarder):
    """Adds to /server_info what the kvcr backend would. That needs kvcr 0.2.0, which PyPI lacks."""

    def answer(self, body):
        status, text = super().answer(body)
        if self.path != "/server_info":
            return status, text
        info = json.loads(text)
        info["kv_hint_sources"] = [
            {"dp_rank": rank, "capabilities": ["router_hint"], "source_control_endpoint": endpoint}
            for rank, endpoint in enumerate(self.server.endpoints[: info["dp_size"]])
        ]
        return status, json.dumps(info)


def with_kvcr(target):
    backend = tap(target, WithKvcr)
    backend.endpoints = [f"tcp://127.0.0.1:{free_ports()}" for _ in range(2)]
    return backend


def stored_hashes(facts, rank):
    batches = [msgpack.unpackb(bytes.fromhex(each)) for each in event_history(facts)[rank]]
    events = [event for batch in batches for event in batch[1]]
    stored = [event for event in events if event["type"] == "BlockStored"]
    return {each % 2**64 for event in stored for each in event["block_hashes"]}


def read_hint(body):
    programs = environment("sglang") / "bin"
    # SGLang compiles its block hash on first use.
    variables = {"PYTHONPATH": STUB, "PATH": f"{programs}:{os.defpath}"}
    command = [programs / "python", STUB / "read_hint.py"]
    result = subprocess.run(
        command, input=json.dumps(body), capture_output=True, text=True, env=variables
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("fields", [{}, {"cache_salt": "a/é"}], ids=["plain", "salted"])
def test_sglang_takes_a_hint_that_names_the_pages_in_the_holders_events(sglang, fleet, fields):
    with with_kvcr(sglang[0]) as prefill, with_kvcr(sglang[1]) as decode:
        router = fleet.router(prefill, decode)
        prompt, earlier = first_turn(router, f"hint{fields}", **fields)
        rank = earlier["decode"]["rank"]
        assert fetch_text(sglang[0].url + "/flush_cache")[0] == 200
        wait_for(lambda: not router.ranks("prefill")[0]["indexed_blocks"], "prefill to forget")
        record = ask(router, prompt, **fields)[2]
    assert (record["way"], record["retries"]) == ("fetch", 0)

    body = prefill.legs[-1]["body"]
    (action,) = body["kv_hints"]["actions"]
    assert set(action["payload"]["block_hashes"]) <= stored_hashes(decode.facts, rank)
    wanted = read_hint(body)
    assert wanted["source_control_endpoint"] == decode.endpoints[rank]
    assert len(wanted["block_hashes"]) == 864 // 16
