"""BatonConnector under the official vLLM's scheduler and server, with a stub for the model.

The stub reads its context from the cache, so a transfer that went wrong changes the text.
docs/vllm-connector.md says how to run these.
"""

import contextlib
import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tiny_model
from client import chat, chat_body, chat_url, start_chat, text_of, words
from harness.fleet import BUILD, Fleet, free_ports, wait_for
from harness.http import Call, fetch
from real_engines.connector_servers import (
    NO_DECODE,
    ConnectorServers,
    complete,
    completion,
    first_computed,
    loaded_tokens,
    prefill_only,
    prompt_of,
    up,
    vllm_environment,
    wait_until_idle,
)
from real_engines.vllm_server import CONNECTOR, STUB

MODES = ["tokens", "passthrough"]
SHORT_LEASE = 3


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    vllm_environment()
    return tiny_model.write_with_weights(tmp_path_factory.mktemp("connector") / "model", "llama")


@pytest.fixture(scope="module")
def lasting(model):
    with ConnectorServers(model, model.parent) as servers:
        yield servers


@pytest.fixture
def servers(model, tmp_path):
    with ConnectorServers(model, tmp_path) as servers:
        yield servers


@pytest.fixture(scope="module")
def pair(lasting):
    """No lease of this prefill runs out during a test, so its blocks are freed by other means."""
    prefill = lasting.start("prefill", "prefill", ranks=2, settings={"lease_seconds": 3600})
    return up(prefill, lasting.start("decode", "decode", "--max-num-seqs", 2))


@pytest.fixture(scope="module")
def impatient(lasting):
    flags = ["--max-num-queued-reqs", 1]
    settings = {"lease_seconds": SHORT_LEASE}
    return up(lasting.start("impatient", "prefill", *flags, settings=settings))[0]


@pytest.fixture
def serve(model, pair, tmp_path):
    """Whatever a test did, no block stays pinned and no engine dies."""
    with contextlib.closing(Fleet(tmp_path, model)) as fleet:
        yield lambda *workers, mode="tokens": fleet.router(
            *workers, model={"mode": mode, **NO_DECODE}
        )
        fleet.wait_until_idle()
    wait_until_idle(*pair)


def alone(server, prompt):
    """The text with no transfer, and with a cache of its own."""
    return complete(server, prompt, cache_salt=f"alone{time.monotonic()}")


def fail_to_decode(decode, prompt, ticket, **fields):
    body = completion(prompt, kv_transfer_params=ticket, **fields)
    assert fetch(decode.url + "/v1/completions", body)[0] == 500


@contextlib.contextmanager
def kept_busy(server, requests):
    """So many requests run on it, and do not end."""
    server.set_step_delay(0.05)
    body = completion([1], max_tokens=4000, ignore_eos=True)
    try:
        with contextlib.ExitStack() as calls:
            for _ in range(requests):
                calls.enter_context(Call(server.url + "/v1/completions", body))
            wait_for(lambda: server.metric("num_requests_running") == requests, "them to run")
            yield
    finally:
        server.set_step_delay(0)


@pytest.mark.parametrize("mode", MODES)
def test_a_pair_gives_one_engines_text_and_decode_computes_one_token(pair, serve, mode):
    prefill, decode = pair
    router = serve(*pair, mode=mode)
    for length in [1, 2, 15, 16, 17, 700, 3000]:
        prompt = prompt_of(f"{mode}{length}", length)
        text, first = first_computed(decode, lambda prompt=prompt: complete(router, prompt))
        assert (text, first) == (alone(prefill, prompt), length - 1)
    assert all(rank["routed"] for rank in router.ranks("prefill"))


def test_decode_loads_only_what_follows_the_prefix_that_it_holds(pair, serve):
    prefill, decode = pair
    router = serve(*pair)
    start = prompt_of("prefix", 200)
    complete(router, start)
    for prompt, held in [(start + prompt_of("more", 100), 192), (start, 192)]:
        total = loaded_tokens(decode) + len(prompt) - held
        assert complete(router, prompt) == alone(prefill, prompt)
        wait_for(lambda total=total: loaded_tokens(decode) == total, "the count")


def test_requests_at_once_each_get_their_own_cache(pair, serve):
    router = serve(*pair)
    prompts = [prompt_of("shared", 40) + prompt_of(i, 20 * i) for i in range(48)]
    with ThreadPoolExecutor(16) as pool:
        texts = list(pool.map(lambda prompt: complete(router, prompt), prompts))
    assert texts == [alone(pair[0], prompt) for prompt in prompts]


@pytest.mark.parametrize("mode", MODES)
def test_clients_that_leave_at_any_moment_leave_no_block_pinned(pair, serve, mode):
    router = serve(*pair, mode=mode)

    def leave(i):
        fields = {"max_tokens": 3500, "ignore_eos": True, "stream": i % 2 == 0}
        with start_chat(router, words(f"leave{mode}{i}", 300), **fields):
            time.sleep(i * 0.002)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(leave, range(60)))
    wait_until_idle(*pair)
    assert router.metric("baton_cache_releases_total") > 0
    assert text_of(chat(router)) == text_of(chat(pair[0]))


def test_a_client_that_leaves_while_decode_is_full_frees_prefill_at_once(pair, serve):
    prefill, decode = pair
    router = serve(*pair)
    with kept_busy(decode, 2):
        with start_chat(router, words("full", 300)):
            wait_for(lambda: decode.metric("num_requests_waiting"), "it to queue on decode")
            wait_for(lambda: not prefill.is_idle(), "prefill to hold the blocks")
        wait_until_idle(prefill, seconds=5)


def test_decode_frees_prefill_when_a_request_is_aborted_in_its_queue(pair, serve):
    prefill, decode = pair
    prompt = prompt_of("aborted", 100)
    body = completion(prompt, kv_transfer_params=prefill_only(prefill, prompt))
    with kept_busy(decode, 2):
        with Call(decode.url + "/v1/completions", body):
            wait_for(lambda: decode.metric("num_requests_waiting"), "it to queue")
        wait_until_idle(prefill, seconds=5)


def test_a_ticket_is_good_once_and_only_for_its_own_prompt_and_salt(pair, serve):
    prefill, decode = pair
    prompt = prompt_of("ticket", 100)
    fail_to_decode(decode, prompt_of("other", 100), prefill_only(prefill, prompt))
    fail_to_decode(decode, prompt[:50], prefill_only(prefill, prompt))
    fail_to_decode(decode, prompt, prefill_only(prefill, prompt, cache_salt="theirs"))
    assert "the ticket is for 100 tokens, and the prompt has 50" in decode.log()

    ticket = prefill_only(prefill, prompt)
    assert complete(decode, prompt, kv_transfer_params=ticket) == alone(prefill, prompt)
    started = time.monotonic()
    fail_to_decode(decode, prompt, ticket)
    assert time.monotonic() - started < 5


def test_parameters_that_make_no_sense_fail_one_request(pair, serve):
    prefill, decode = pair
    prompt = prompt_of("nonsense", 40)
    fail_to_decode(decode, prompt, {"do_remote_prefill": True, "remote_block_ids": [[1]]})
    assert "does prefill use BatonConnector?" in decode.log()
    fail_to_decode(prefill, prompt, {"do_remote_prefill": True})
    assert "kv_role is kv_producer" in prefill.log()
    assert prefill_only(decode, prompt) is None
    assert complete(prefill, prompt, kv_transfer_params={"baton_release_room": [7]})
    assert "nothing is released" in prefill.log()


def test_a_lease_that_nobody_renews_runs_out_and_its_ticket_gives_no_text(impatient, pair, serve):
    prompt = prompt_of("expired", 100)
    ticket = prefill_only(impatient, prompt)
    wait_for(lambda: not impatient.is_idle(), "the blocks to be held")
    wait_until_idle(impatient, seconds=SHORT_LEASE + 5)
    assert "lease" in impatient.log().split("its cache was not sent")[-1]

    started = time.monotonic()
    fail_to_decode(pair[1], prompt, ticket)
    assert time.monotonic() - started < 5


def test_a_request_in_decodes_queue_keeps_its_lease(impatient, pair, serve):
    decode = pair[1]
    router = serve(impatient, decode)
    prompt = prompt_of("renewed", 100)
    with ThreadPoolExecutor(1) as pool:
        with kept_busy(decode, 2):
            reply = pool.submit(complete, router, prompt)
            time.sleep(3 * SHORT_LEASE)
            assert not reply.done()
        assert reply.result() == alone(impatient, prompt)


def test_a_release_works_on_a_prefill_that_refuses_requests(impatient, serve):
    wait_until_idle(impatient)
    failures = impatient.log().count("its cache was not sent")
    ticket = prefill_only(impatient, prompt_of("overload", 100))
    with kept_busy(impatient, 1):
        release = completion([0], max_tokens=1, kv_transfer_params=ticket["baton_release"])
        assert fetch(impatient.url + "/v1/completions", release)[0] == 503
    wait_until_idle(impatient)
    # It would have said so if the lease had run out.
    assert impatient.log().count("its cache was not sent") == failures


def test_a_decode_with_another_secret_gets_nothing_and_baton_frees_prefill(pair, serve, servers):
    prefill = pair[0]
    secret = "what nobody else knows"
    failing, recomputing = up(
        servers.start("failing", "decode", secret=secret),
        servers.start("recomputing", "decode", secret=secret, policy="recompute"),
    )
    router = serve(prefill, failing)
    status, reply = fetch(chat_url(router), chat_body(words("secret", 100)))
    assert (status, "decode worker failed" in reply["error"]["message"]) == (502, True)
    assert "secret" in failing.log().split("its cache was not loaded")[-1]
    wait_until_idle(prefill, failing)

    prompt = prompt_of("recomputed", 100)
    ticket = prefill_only(prefill, prompt)
    text, first = first_computed(
        recomputing, lambda: complete(recomputing, prompt, kv_transfer_params=ticket)
    )
    assert (text, first) == (alone(prefill, prompt), 0)
    for rank in "01":
        body = completion([0], max_tokens=1, kv_transfer_params=ticket["baton_release"])
        with Call(prefill.url + "/v1/completions", body, {"X-data-parallel-rank": rank}) as call:
            assert call.response.status == 200


def test_the_death_of_either_side_fails_one_request_and_pins_nothing(pair, serve, servers):
    prefill, decode = pair
    doomed_prefill, doomed_decode = up(
        servers.start("prefill", "prefill"), servers.start("decode", "decode", "--max-num-seqs", 1)
    )
    with start_chat(router := serve(doomed_prefill, decode)) as warm:
        assert warm.response.status == 200
    with contextlib.ExitStack() as calls:
        with kept_busy(decode, 2):
            call = calls.enter_context(start_chat(router, words("prefill dies", 100)))
            wait_for(lambda: decode.metric("num_requests_waiting"), "it to queue on decode")
            doomed_prefill.kill()
        assert call.response.status in (502, 503)

    router = serve(prefill, doomed_decode)
    with kept_busy(doomed_decode, 1), start_chat(router, words("decode dies", 100)) as call:
        wait_for(lambda: doomed_decode.metric("num_requests_waiting"), "it to queue on decode")
        wait_for(lambda: not prefill.is_idle(), "prefill to hold the blocks")
        doomed_decode.kill()
        assert call.response.status in (502, 503)
    wait_until_idle(prefill, decode)
    assert text_of(chat(serve(*pair))) == text_of(chat(prefill))


def test_pools_so_small_that_requests_are_preempted_give_the_same_text(pair, serve, servers):
    flags = ["--max-model-len", 512, "--max-num-batched-tokens", 64, "--max-num-seqs", 16]
    prefill, decode = up(
        servers.start("prefill", "prefill", *flags, STUB_CACHE_TOKENS=1024),
        servers.start("decode", "decode", *flags, STUB_CACHE_TOKENS=1024),
    )
    router = serve(prefill, decode)
    prompts = [prompt_of(f"small{i}", 60 + 7 * i) for i in range(32)]
    with ThreadPoolExecutor(16) as pool:
        texts = list(pool.map(lambda prompt: complete(router, prompt, max_tokens=200), prompts))
    assert texts == [complete(pair[0], prompt, max_tokens=200) for prompt in prompts]
    assert decode.metric("num_preemptions_total") > 0
    wait_until_idle(prefill, decode)


def test_each_rank_listens_on_the_port_after_the_last(servers):
    port = free_ports(4)
    settings = {"port": port, "notice_port": port + 2}
    (prefill,) = up(servers.start("prefill", "prefill", ranks=2, settings=settings))
    body = completion([1], max_tokens=1, kv_transfer_params={"do_remote_decode": True})
    for rank in range(2):
        headers = {"X-data-parallel-rank": str(rank)}
        with Call(prefill.url + "/v1/completions", body, headers) as call:
            ticket = json.load(call.response)["kv_transfer_params"]
        assert ticket["baton"]["senders"] == [["127.0.0.1", port + rank]]
        assert ticket["baton_contact"] == ["127.0.0.1", port + 2 + rank]


def test_deepseeks_latent_and_indexer_caches_arrive_in_larger_blocks(serve, servers):
    sparse = {"STUB_MODEL": "sparse_model.SparseModel", "STUB_KERNEL_BLOCK": 64}
    prefill, decode = up(
        servers.start("prefill", "prefill", "--block-size", 64, **sparse),
        servers.start("decode", "decode", "--block-size", 128, **sparse),
    )
    assert "moves 6 planes by token, in pages of 64 tokens" in decode.log()
    prefill.settings = decode.settings = {"repages": True}
    router = serve(prefill, decode)
    # Each prompt begins with the one before.
    for length in [2, 63, 64, 65, 129, 1000, 3000]:
        prompt = prompt_of("sparse", length)
        text, first = first_computed(decode, lambda prompt=prompt: complete(router, prompt))
        assert (text, first) == (alone(prefill, prompt), length - 1)
    wait_until_idle(prefill, decode)


def test_a_server_whose_settings_are_wrong_does_not_start(servers):
    server = servers.start("short", "prefill", secret="short")
    with pytest.raises(RuntimeError, match=r"secret_file: \S+ has 5 bytes, and needs 16"):
        server.wait_until_up()


def run_python(*arguments, **variables):
    command = [vllm_environment() / "bin" / "python", *arguments]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[-1]


def test_a_cache_that_cannot_be_moved_is_refused_by_name():
    output = run_python(STUB / "cache_verdicts.py", PYTHONPATH=str(CONNECTOR))
    assert json.loads(output.replace("BatonConnector cannot move ", "")) == {
        "full": ["full attention"],
        "hybrid": ["full attention", "a window of the last 31 tokens in blocks of 16"],
        "replayed": "layers.1: vLLM rebuilds its window by replay",
        "cross": "layers.0: it is kept by CrossAttentionManager",
        "compressed": "layers.0: it packs 4 tokens in a state",
        "striped": "a cache whose tokens are striped by context parallelism",
        "devices": [None, 0, 3, "a cache on a device of type xpu"],
        "two devices": "a cache on several devices: ['cpu', 'cuda:0']",
        "plain": {"fp8": True, "nvfp4": False, "slots": False, "packed": False},
    }


def test_gpu_memory_is_reserved_and_declared_by_role_and_transport():
    library = BUILD / "libbaton_kv.so.1"
    output = run_python(STUB / "memory_verdicts.py", library, PYTHONPATH=str(CONNECTOR))
    verdicts = json.loads(output)
    one_end = verdicts["calls"][0][1]
    assert one_end > 0
    sizes, steps = [one_end, 2 * one_end], ["malloc", "free"]
    alone = [[step, size] for size in sizes for step in steps]
    together = [[step, size] for step in steps for size in sizes]
    assert verdicts.pop("calls") == alone + together
    assert "--worker-extension-cls baton_vllm.ReserveMemory" in verdicts.pop("unreserved")
    assert verdicts == {
        "producer": ["REGISTERS", "EXPORTS_FD"],
        "unexported": [["REGISTERS"]] * 5,
        "extensible": [True] * 2,
        "not extensible": [False] * 4,
        "staged": [],
        "sleeps": [True, True, False],
    }


def test_the_package_installs_with_pip_and_finds_the_library_on_the_loaders_path(tmp_path):
    source, target = shutil.copytree(CONNECTOR, tmp_path / "source"), tmp_path / "site"
    run_python("-m", "pip", "install", "--no-index", "--no-build-isolation", "-t", target, source)
    check = (
        "from baton_vllm import BatonConnector, library, settings;"
        "library.Library(settings.Settings().library);"
        "print(library.__file__)"
    )
    found = run_python("-c", check, PYTHONPATH=f"{target}:{STUB}", LD_LIBRARY_PATH=str(BUILD))
    assert found == str(target / "baton_vllm" / "library.py")
