"""Four failures that are reported against other routers, and pairing.

SGLang's part is played by baton-worker or a scripted mock, and the other engines' by mocks.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

import tiny_model
from client import (
    chat,
    chat_body,
    chat_url,
    outlast_guesses,
    predicted_hit,
    refused,
    start_chat,
    text_of,
    user,
    words,
)
from harness.fleet import wait_for
from harness.http import fetch, fetch_ok
from mock_worker import says

KINDS = ["sglang", "vllm", "trtllm"]
POLICIES = ["predictive", "round_robin", "least_load", "dynamo", "cache_aware"]


class Workers:
    """Starts workers of one engine, and a router once they publish events to it."""

    def __init__(self, kind, fleet, engine):
        self.kind, self.fleet, self.engine = kind, fleet, engine

    def start(self, role, ranks=1, context=None):
        if self.kind == "sglang":
            limit = ["--context-length", context] if context else []
            return self.fleet.worker(role, "--sim-instant", "--ranks", ranks, *limit)
        limit = {"context": context} if context else {}
        if self.kind == "trtllm" and context:
            limit = {"settings": {"context_length": context}}
        return self.engine(self.kind, role, ranks=ranks, **limit)

    def serve(self, *workers, **settings):
        router = self.fleet.router(*workers, **settings)
        for worker in workers if self.kind != "sglang" else []:
            worker.wait_for_subscribers()
        return router

    def served(self, worker):
        """By each rank, as the worker itself counts."""
        if self.kind != "sglang":
            return worker.served
        counter = "prompt_tokens_received" if worker.role == "decode" else "tokens_generated"
        return [rank["baton"][counter] for rank in worker.loads()]


@pytest.fixture(params=KINDS)
def workers(request, fleet, engine):
    return Workers(request.param, fleet, engine)


# The rank is lost.


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("workers", ["sglang", "vllm"], indirect=True)
def test_400_cold_requests_give_each_of_4_ranks_its_share(workers, policy):
    prefill = workers.start("prefill", ranks=4)
    router = workers.serve(
        prefill, workers.start("decode", 2), model={"routing": {"policy": policy}}
    )
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: chat(router, words(i, 100), max_tokens=2), range(400)))
    assert workers.served(prefill) == [rank["routed"] for rank in router.ranks("prefill")]
    assert all(70 <= count <= 130 for count in workers.served(prefill))


@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_vllms_ranks_go_in_its_header_and_decode_learns_prefills(engine, serve, mode):
    prefill, decode = engine("vllm", "prefill", ranks=3), engine("vllm", "decode")
    router = serve(prefill, decode, model={"mode": mode})
    for i in range(3):
        chat(router, words(i, 50))
    assert [head["X-data-parallel-rank"] for _, head in prefill.heads] == ["0", "1", "2"]
    engine_ids = [leg["kv_transfer_params"]["remote_engine_id"] for leg in decode.requests]
    assert engine_ids == ["p_dp0", "p_dp1", "p_dp2"]
    assert not any("X-data-parallel-rank" in head for _, head in decode.heads)


def test_an_old_sglang_gets_the_old_field_and_its_decode_only_the_room(fleet, mock):
    old = {"version": "0.5.9", "dp_size": 4}
    prefill, decode = mock("prefill", says([1]), **old), mock("decode", says(b"ok"), **old)
    router = fleet.router(prefill, decode)
    for i in range(4):
        chat(router, words(i, 50))
    assert [leg["data_parallel_rank"] for leg in prefill.requests] == [0, 1, 2, 3]
    assert [leg["bootstrap_room"] % 4 for leg in decode.requests] == [0, 1, 2, 3]
    assert not any("rank" in key for leg in decode.requests for key in leg)


def test_trtllm_is_scored_by_its_best_rank(fleet, engine, serve):
    first, second = (engine("trtllm", "prefill", ranks=4) for _ in range(2))
    decode = engine("trtllm", "decode")
    router = serve(first, second, decode, model={"routing": {"policy": "round_robin"}})
    for i in range(8):
        chat(router, words(i, 200))
    assert first.served == second.served == [1] * 4
    outlast_guesses()
    # At the start the default policy would favour the worker whose ranks are seen first.
    assert router.reload(fleet.config(first, second, decode)) == "reloaded the config"
    assert [predicted_hit(router, words(i, 200)) for i in (7, 5, 4, 2, 0)] == [(192, 192)] * 5
    assert {leg["disaggregated_params"]["ctx_dp_rank"] for leg in decode.requests} == {0, 1, 2, 3}


# The hashes do not match.


def test_gpt_oss_is_routed_on_its_harmony_ids_and_hits_on_turn_two(workers, fleet, tmp_path):
    fleet.model = tiny_model.write_harmony_model(tmp_path / "model")
    starters = [workers.start("prefill", ranks=2) for _ in range(2)]
    router = workers.serve(*starters, workers.start("decode"))
    conversations = [[user(words(i, 1000))] for i in range(4)]
    replies = [chat(router, messages) for messages in conversations]
    outlast_guesses()
    for i in (3, 1, 0, 2):
        turn = [{"role": "assistant", "content": text_of(replies[i])}, user("Go on")]
        predicted, reported = predicted_hit(router, conversations[i] + turn)
        assert predicted == reported > replies[i]["usage"]["prompt_tokens"] - 32


def test_the_salt_reaches_both_legs_and_partitions_the_index(workers):
    """Each decode worker fails a request whose salt differs from prefill's."""
    router = workers.serve(workers.start("prefill", ranks=2), workers.start("decode"))
    salts = ["a", "base64/has+slashes==", "x" * 1000, None]
    chat(router, words(1, 100), cache_salt="first")
    wait_for(lambda: any(rank["indexed_blocks"] for rank in router.ranks("prefill")), "events")
    for salt in salts:
        assert predicted_hit(router, words(0, 200), cache_salt=salt) == (0, 0)
    outlast_guesses()
    for salt in salts:
        predicted, reported = predicted_hit(router, words(0, 200), cache_salt=salt)
        assert predicted == reported >= 192


def test_events_that_hide_the_salt_give_no_hit_across_salts(engine, serve):
    router = serve(engine("trtllm", "both", events_show_salt=False))
    chat(router, words(0, 200), cache_salt="a")
    outlast_guesses()
    assert predicted_hit(router, words(0, 200), cache_salt="a") == (192, 192)
    assert predicted_hit(router, words(0, 200)) == (0, 0)
    assert "may not name a salt" in router.log()


def test_prompts_shorter_than_a_block_go_by_load_and_ties_rotate(workers):
    pool = [workers.start("both") for _ in range(3)]
    router = workers.serve(*pool)
    for _ in range(9):
        fetch_ok(router.url + "/v1/completions", {"model": "m", "prompt": "same", "max_tokens": 1})
        workers.fleet.wait_until_idle()
    # On a busy machine one worker can seem slower, and lose a turn.
    assert min(workers.served(worker) for worker in pool) >= [2]


def test_a_partial_last_block_is_booked_at_its_real_length(engine, serve):
    worker = engine("trtllm", "both")
    router = serve(worker)
    length = chat(router, words(0, 200))["usage"]["prompt_tokens"]
    worker.first_gate.clear()
    with start_chat(router, words(0, 200)):
        wait_for(lambda: worker.waiting, "the request")
        assert router.metric("baton_booked_prefill_tokens") == length % 32 > 0


def test_a_weak_match_yields_to_load(engine, serve):
    home, other = engine("vllm", "both"), engine("vllm", "both")
    router = serve(home, other)
    chat(router, words(0, 1000))
    home.first_gate.clear()
    with start_chat(router, words(0, 1000) + words(1, 500)):
        wait_for(lambda: home.waiting == 1, "the first request")
        chat(router, words(0, 40) + words(2, 1000))

    assert other.served == [1]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
@pytest.mark.parametrize("kind", ["vllm", "trtllm"])
def test_a_failed_transfer_is_the_workers_error(engine, serve, kind, mode, stream):
    pair = engine(kind, "prefill"), engine(kind, "decode", transfer_fails=True)
    status, reply = fetch(chat_url(serve(*pair, model={"mode": mode})), chat_body(stream=stream))
    assert (status, reply["error"]["message"][:24]) == (502, "the decode worker failed")


@pytest.mark.parametrize("kind", ["vllm", "trtllm"])
def test_a_transfer_that_times_out_is_an_error(engine, serve, kind):
    prefill, decode = engine(kind, "prefill"), engine(kind, "decode", notices_disconnects=False)
    decode.first_gate.clear()
    router = serve(prefill, decode, timeouts={"first_token": "300ms"})
    assert fetch(chat_url(router), chat_body(stream=True))[0] == 504
    decode.first_gate.set()


# Decode cannot hold the prompt.


def test_a_131000_token_prompt_goes_to_a_decode_worker_that_holds_it_or_nowhere(
    workers, fleet, tmp_path
):
    fleet.model = tiny_model.write_text_files(tmp_path / "model", max_position_embeddings=163_840)
    prefill, large = (workers.start(role, context=163_840) for role in ["prefill", "decode"])
    small = workers.start("decode", context=65_536)
    for worker in (prefill, small, large):
        worker.block_size = 8192  # A mock's cache is quadratic in its blocks.
    body = {"model": "m", "prompt": words(0, 131_000), "max_tokens": 2}

    status, reply = fetch(workers.serve(prefill, small).url + "/v1/completions", body)
    assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")
    assert "131000" in reply["error"]["message"]
    assert "65536" in reply["error"]["message"]
    assert workers.served(prefill) == workers.served(small) == [0]

    router = workers.serve(prefill, small, large)
    for _ in range(3):
        assert fetch_ok(router.url + "/v1/completions", body)["usage"]["total_tokens"] == 131_002
    assert workers.served(small) == [0]


def test_a_chat_that_we_cannot_render_is_still_held_to_decodes_limit(engine, serve):
    prefill = engine("vllm", "prefill")
    router = serve(prefill, engine("vllm", "decode", context=1000), model={"mode": "passthrough"})
    messages = [user(words(0, 2000)), {"role": "function", "name": "f", "content": "x"}]
    assert refused(router, messages)["code"] == "context_length_exceeded"
    assert not prefill.requests


@pytest.mark.parametrize("fields", [{"seed": 1}, {"max_tokens": 2000}])
def test_a_request_for_a_worker_that_has_never_been_up_gets_a_503(fleet, engine, fields):
    absent = fleet.worker("both")
    absent.kill()
    absent.settings["deterministic"] = True
    router = fleet.router(engine("vllm", "both", context=1000), absent, wait=False)
    wait_for(router.is_ready, "the other worker")
    assert fetch(chat_url(router), chat_body(**fields))[0] == 503
    assert refused(router, max_tokens=5000)["code"] == "context_length_exceeded"


# Determinism silently costs the cache.

FLASHINFER = {
    "vllm_env": {"VLLM_BATCH_INVARIANT": True},
    "vllm_config": {"attention_config": {"backend": "FLASHINFER"}},
}


@pytest.mark.parametrize("kind", ["sglang", "vllm"])
def test_a_deterministic_worker_that_lost_its_cache_gets_no_credit_and_a_warning(
    fleet, mock, engine, kind
):
    if kind == "sglang":
        flags = {"enable_deterministic_inference": True, "attention_backend": "flashinfer"}
        worker = mock("both", says([1]), disable_radix_cache=True, **flags)
    else:
        worker = engine("vllm", "both", dev_info=FLASHINFER)
    router = fleet.router(worker)
    chat(router, words(0, 200))
    assert predicted_hit(router, words(0, 200))[0] == 0
    assert "flashinfer" in router.log().lower()
    (status,) = router.workers()
    assert (status["deterministic"], status["prefix_cache"]) == (True, False)


@pytest.mark.parametrize("preferred", [True, False])
def test_a_seed_goes_to_deterministic_workers_unless_that_is_turned_off(fleet, preferred):
    flags = [[], ["--deterministic"]]
    pool = [
        fleet.worker(role, "--sim-instant", *f) for f in flags for role in ["prefill", "decode"]
    ]
    router = fleet.router(*pool, model={"routing": {"seeded_to_deterministic": preferred}})
    for i in range(4):
        chat(router, words(i, 50), seed=i)
    routed = [worker["ranks"][0]["routed"] for worker in router.workers()]
    assert routed == ([0, 0, 4, 4] if preferred else [2, 2, 2, 2])


def test_a_deterministic_sglang_is_given_a_fresh_seed_and_an_old_one_no_min_p(fleet, mock):
    worker = mock("both", says([1]), enable_deterministic_inference=True, version="0.5.18")
    router = fleet.router(worker)
    for _ in range(3):
        chat(router)
    assert len({leg["sampling_params"]["sampling_seed"] for leg in worker.requests}) == 3
    assert refused(router, min_p=0.1)["param"] == "min_p"


# Pairing.


@pytest.mark.parametrize(
    ("kind", "traits", "cause"),
    [
        ("trtllm", {"block_size": 16}, "engine"),
        ("vllm", {"kv_type": "fp8"}, "KV type"),
        ("vllm", {"block_size": 32}, "page size"),
    ],
)
def test_workers_that_differ_are_never_paired_and_the_log_says_why_once(
    engine, serve, kind, traits, cause
):
    odd = [engine(kind, "decode", **traits) for _ in range(2)]
    router = serve(engine("vllm", "prefill"), *odd, engine("vllm", "decode"))
    for i in range(4):
        chat(router, words(i, 50))
    assert not odd[0].requests + odd[1].requests
    assert router.log().count("never paired") == router.log().count(f"differ in {cause}\n") == 1


def test_a_transfer_that_can_repage_pairs_small_pages_with_larger_ones(engine, serve):
    settings = {"repages": True}
    prefill = engine("vllm", "prefill", settings=settings)
    assert chat(serve(prefill, engine("vllm", "decode", block_size=64, settings=settings)))


@pytest.mark.parametrize("policy", POLICIES)
def test_a_both_worker_that_holds_nearly_all_of_a_prompt_serves_it_alone(engine, serve, policy):
    both, prefill, decode = (engine("vllm", role) for role in ["both", "prefill", "decode"])
    router = serve(both, prefill, decode, model={"routing": {"policy": policy}})
    chat(router, words(0, 1000), echo=True)  # Only it can serve that.
    wait_for(lambda: router.ranks("both")[0]["indexed_blocks"], "the events")
    for turn in range(1, 5):
        chat(router, words(0, 1000 + 50 * turn))
    assert (both.served, prefill.served) == ([5], [0])
