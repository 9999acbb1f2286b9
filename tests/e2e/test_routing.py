"""Requests follow the cache that KV events tell of, and otherwise spread."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import msgpack
import pytest
import zmq

from client import HAND_OFFS, cached_tokens, chat, generate, outlast_guesses, text_of, user, words
from harness.fleet import IS_SANITIZED, wait_for
from harness.http import fetch_ok


def indexed_blocks(router, role="prefill"):
    return sum(rank["indexed_blocks"] for rank in router.ranks(role))


@pytest.fixture
def prefill(fleet):
    return fleet.worker("prefill", "--sim-instant", "--ranks", 2)


@pytest.fixture
def decode(fleet):
    return fleet.worker("decode", "--sim-instant")


def test_a_second_turn_goes_to_the_rank_that_holds_the_first(fleet, prefill, decode):
    router = fleet.router(prefill, decode)
    conversations = [[user(words(i, 200))] for i in range(6)]
    first_turns = [chat(router, messages, cache_salt="a") for messages in conversations]
    assert [cached_tokens(reply) for reply in first_turns] == [0] * 6
    assert [rank["routed"] for rank in router.ranks("prefill")] == [3, 3]
    outlast_guesses()

    # In an order that taking turns would get wrong.
    for i in (1, 3, 5, 0, 2, 4):
        turn = [{"role": "assistant", "content": text_of(first_turns[i])}, user("Go on")]
        held = first_turns[i]["usage"]["prompt_tokens"] // 16 * 16
        assert cached_tokens(chat(router, conversations[i] + turn, cache_salt="a")) == held > 0
        assert cached_tokens(chat(router, conversations[i] + turn, cache_salt="b")) == 0
        assert cached_tokens(chat(router, conversations[i] + turn)) == 0
    assert router.metric("baton_predicted_cached_tokens_total") == 6 * held
    assert router.metric("baton_cached_tokens_total") == 6 * held


@pytest.mark.parametrize("clients", [1, 16])
@pytest.mark.parametrize("system", ["", words("shared", 300)], ids=["bare", "shared system prompt"])
def test_cold_requests_spread_over_both_ranks(fleet, prefill, decode, clients, system):
    if IS_SANITIZED and system and clients == 1:
        pytest.skip("ranks take turns only at equal cost, and a sanitizer's slow start is learned")
    router = fleet.router(prefill, decode)
    head = [{"role": "system", "content": system}] if system else []
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(lambda i: chat(router, [*head, user(words(i, 100))]), range(60)))
    served = [rank["baton"]["tokens_generated"] for rank in prefill.loads()]
    assert served == [rank["routed"] for rank in router.ranks("prefill")]
    assert min(served) >= 20


def test_the_index_follows_evictions(fleet, decode):
    prefill = fleet.worker("prefill", "--sim-instant", "--capacity-tokens", 1024)
    # The decode worker keeps what the prefill worker evicts.
    only_prefill = {"routing": {"prefill_on_decode": False, "fetch": False}}
    router = fleet.router(prefill, decode, model=only_prefill)
    for i in range(20):
        chat(router, words(i, 300))
    fleet.wait_until_idle()
    wait_for(lambda: indexed_blocks(router) == prefill.total("pages_cached"), "the index to agree")
    assert cached_tokens(chat(router, words(19, 300))) > 0
    assert cached_tokens(chat(router, words(0, 300))) == 0


def test_a_router_that_starts_late_learns_the_cache_by_replay(fleet, prefill, decode):
    early = fleet.router(prefill, decode)
    for i in range(4):
        chat(early, words(i, 200))
    late = fleet.router(prefill, decode)
    wait_for(lambda: indexed_blocks(late) == prefill.total("pages_cached"), "the replay")
    assert all(cached_tokens(chat(late, words(i, 200))) > 0 for i in (1, 3, 0, 2))


def test_a_restarted_workers_cache_is_forgotten_and_its_new_one_followed(fleet, prefill, decode):
    router = fleet.router(prefill, decode, model=HAND_OFFS)
    chat(router, words(0, 200))
    wait_for(lambda: indexed_blocks(router) > 0, "events")
    prefill.kill()
    wait_for(lambda: indexed_blocks(router) == 0, "the index to be dropped")
    wait_for(lambda: not router.is_ready(), "the worker to be missed")

    fleet.worker("prefill", "--sim-instant", port=urlsplit(prefill.url).port)
    wait_for(router.is_ready, "the new worker")
    assert cached_tokens(chat(router, words(0, 200))) == 0
    wait_for(lambda: indexed_blocks(router) > 0, "the new worker's events")


def test_a_worker_publishes_sglangs_hashes(fleet):
    worker = fleet.worker("both", "--sim-instant", "--page-size", 4)
    generate(worker, list(range(1, 9)), max_new_tokens=1)
    port = fetch_ok(worker.url + "/server_info")["kv_events"]["endpoint_port_base"]
    with zmq.Context() as context, context.socket(zmq.DEALER) as replay:
        replay.rcvtimeo = 20_000
        replay.connect(f"tcp://127.0.0.1:{port + 1}")
        replay.send_multipart([b"", bytes(8)])
        _, sequence, payload = replay.recv_multipart()
        assert replay.recv_multipart() == [b"", b"\xff" * 8, b""]
    hashes = [-3488128144981237669, 5674439469042975057]
    stored = ["BlockStored", hashes, None, list(range(1, 9)), 4, None, "GPU"]
    assert (sequence, msgpack.unpackb(payload)[1:]) == (bytes(8), [[stored], 0])
