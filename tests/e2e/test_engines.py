"""vLLM and TensorRT-LLM in tokens mode, whose legs run in turn. The workers are mocks."""

import json
import time

import pytest

from client import (
    cached_tokens,
    chat,
    chat_body,
    chat_url,
    deltas,
    outlast_guesses,
    predicted_hit,
    refused,
    sdk,
    start_chat,
    text_of,
    words,
)
from harness.fleet import wait_for
from harness.http import fetch
from tiny_model import CONTEXT, IM_END

KINDS = ["vllm", "trtllm"]
SCHEMA = {"type": "object", "properties": {"z": {"type": "string"}, "a": {"type": "integer"}}}
JSON_FORMAT = {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}}


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def pair(engine, kind):
    return engine(kind, "prefill", ranks=2), engine(kind, "decode")


def sampling_of(request):
    return request.get("sampling_params", request)


@pytest.mark.parametrize("roles", [["both"], ["prefill", "decode"]], ids="+".join)
@pytest.mark.parametrize("flavour", ["vllm", "vllm without the token route", "trtllm"])
def test_a_reply_is_whole_and_reports_the_true_cache_hit(engine, serve, roles, flavour):
    traits = {"has_token_route": False} if "without" in flavour else {}
    router = serve(*[engine(flavour.split()[0], role, **traits) for role in roles])
    first = chat(router, words(0, 200), max_tokens=7)
    assert (text_of(first), first["choices"][0]["finish_reason"]) == ("one two", "length")
    assert (cached_tokens(first), first["usage"]["completion_tokens"]) == (0, 7)

    options = {"stream": True, "stream_options": {"include_usage": True}}
    with start_chat(router, words(0, 200), stop="three", **options) as call:
        *events, last, done = call.events()
    assert ("".join(deltas(events)), done) == ("one two ", "[DONE]")
    assert cached_tokens(last) in (192, 208)  # by blocks of 32 or of 16


def test_an_end_token_is_counted_and_not_shown(pair, serve):
    for worker in pair:
        worker.words = [*b"hi", IM_END]
    reply = chat(serve(*pair))
    assert (text_of(reply), reply["choices"][0]["finish_reason"]) == ("hi", "stop")
    assert reply["usage"]["completion_tokens"] == 3


def test_every_sampling_field_reaches_decode_and_the_limit_is_always_sent(pair, serve):
    fields = {"temperature": 0.5, "top_p": 0.9, "top_k": 5, "min_p": 0.1, "seed": 7}
    fields |= {"frequency_penalty": 0.2, "presence_penalty": 0.3, "repetition_penalty": 1.1}
    fields |= {"logit_bias": {"5": -2}, "min_tokens": 2}
    reply = chat(serve(*pair), max_tokens=None, stop_token_ids=[ord("w")], **fields)
    sent = sampling_of(pair[1].requests[0])
    assert sent.items() >= fields.items()
    assert sent["stop_token_ids"] == [ord("w"), IM_END]
    assert sent["max_tokens"] == CONTEXT - reply["usage"]["prompt_tokens"]


def test_vllms_prefill_makes_one_token_and_its_ticket_is_passed_on(engine, serve):
    prefill, decode = engine("vllm", "prefill"), engine("vllm", "decode")
    chat(serve(prefill, decode), max_completion_tokens=30, min_tokens=3)
    first, second = sampling_of(prefill.requests[0]), sampling_of(decode.requests[0])
    assert (first["max_tokens"], first["min_tokens"], second["max_tokens"]) == (1, 0, 30)
    assert decode.requests[0]["kv_transfer_params"]["remote_blocks_expiry_time"] == 1234.000001


def test_a_vllm_prefill_with_no_connector_is_counted_and_logged(engine, serve):
    router = serve(engine("vllm", "prefill", has_connector=False), engine("vllm", "decode"))
    assert text_of(chat(router, max_tokens=3)) == "one"
    assert router.metric("baton_missing_handoffs_total") == 1
    assert "handed over no cache" in router.log()


@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_a_reply_that_ends_on_trtllms_context_leg_reaches_the_client(engine, serve, mode):
    prefill, decode = engine("trtllm", "prefill", words=[IM_END]), engine("trtllm", "decode")
    client = sdk(serve(prefill, decode, model={"mode": mode}).url).chat.completions
    assert client.create(**chat_body()).choices[0].finish_reason == "stop"
    with client.stream(**chat_body(), stream_options={"include_usage": True}) as stream:
        reply = stream.get_final_completion()
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("stop", 1)
    assert not decode.requests


@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_a_client_can_never_set_a_hand_off_field(pair, serve, mode):
    router = serve(*pair, model={"mode": mode})
    hostile = {"remote_host": "client-chosen"}
    fields = dict.fromkeys(
        ["kv_transfer_params", "disaggregated_params", "ec_transfer_params"], hostile
    )
    fields |= dict.fromkeys(["bootstrap_host", "request_id", "rid"], "client-chosen")
    chat(router, **fields)
    assert "client-chosen" not in json.dumps([worker.requests for worker in pair])
    for field in ["prompt_token_ids", "input_ids", "lora_request", "extra_key"]:
        assert refused(router, **{field: [1]})["param"] == field
    assert refused(router, vllm_xargs={"kv_transfer_params": "x"})["param"] == "vllm_xargs"


@pytest.mark.parametrize(
    ("fields", "for_vllm", "for_trtllm"),
    [
        (
            {"response_format": {"type": "json_object"}},
            {"json_object": True},
            {"type": "json_object"},
        ),
        (
            {"response_format": JSON_FORMAT},
            {"json": json.dumps(SCHEMA, separators=(",", ":"))},
            {"type": "json", "schema": SCHEMA},
        ),
        (
            {"guided_choice": ["a.b", "c"]},
            {"regex": r"(a\.b|c)"},
            {"type": "regex", "regex": r"(a\.b|c)"},
        ),
        ({"ebnf": "root ::= x"}, {"grammar": "root ::= x"}, {"type": "ebnf", "ebnf": "root ::= x"}),
    ],
)
def test_a_constraint_in_any_dialect_becomes_the_engines_own(
    engine, serve, fields, for_vllm, for_trtllm
):
    vllm, trtllm = (
        engine("vllm", "both"),
        engine("trtllm", "both", settings={"guided_decoding": True}),
    )
    chat(serve(vllm), **fields)
    chat(serve(trtllm), **fields)
    assert vllm.requests[0]["sampling_params"]["structured_outputs"] == for_vllm
    assert trtllm.requests[0]["response_format"] == for_trtllm


def test_a_constraint_that_trtllm_might_ignore_is_refused(engine, serve):
    error = refused(serve(engine("trtllm", "both")), response_format=JSON_FORMAT)
    assert (error["param"], "guided_decoding" in error["message"]) == ("response_format", True)


@pytest.mark.parametrize(
    ("kind", "routing", "sent"),
    [("vllm", {}, 5), ("vllm", {"priority": "higher_first"}, -5), ("trtllm", {}, 0.525)],
)
def test_a_priority_keeps_its_meaning(engine, serve, kind, routing, sent):
    worker = engine(kind, "both")
    chat(serve(worker, model={"routing": routing}), priority=5)
    assert worker.requests[0]["priority"] == sent


def with_adapter(kind):
    if kind == "vllm":
        return {"adapters": ["sql"]}
    return {"settings": {"adapters": [{"name": "sql", "path": "/adapters/sql"}]}}


def test_an_adapter_is_a_model_with_its_own_workers_and_its_own_cache(engine, serve, kind):
    plain, tuned = engine(kind, "both"), engine(kind, "both", **with_adapter(kind))
    router = serve(plain, tuned)
    assert [model.id for model in sdk(router.url).models.list()] == ["m", "sql"]
    prompt = words(0, 200)
    assert chat(router, prompt, model="sql")["model"] == "sql"
    outlast_guesses()

    for naming in [{"model": "sql"}, {"model": "m:sql"}, {"lora_path": "sql"}]:
        predicted, reported = predicted_hit(router, prompt, **naming)
        assert predicted == reported > 0
    assert not plain.requests
    assert predicted_hit(router, prompt) == (0, 0)
    assert refused(router, lora_path="other")["param"] == "lora_path"


def test_an_adapter_that_is_loaded_later_is_found(engine, serve):
    worker = engine("vllm", "both")
    router = serve(worker)
    worker.adapters.append("late")
    wait_for(lambda: fetch(chat_url(router), chat_body(model="late"))[0] == 200, "the adapter")


def test_a_workers_keys_are_sent_and_never_shown(engine, fleet, kind, tmp_path):
    (tmp_path / "api.key").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    (tmp_path / "signing.key").write_text("s1gning\n")
    traits = {"api_key": "s3cret", "signing_key": "s1gning"}
    keyless = fleet.router(engine(kind, "both", **traits), wait=False)
    wait_for(lambda: "api_key_file" in keyless.workers()[0]["down_because"], "the reason")

    settings = {"api_key_file": "api.key"}
    settings |= {"signing_key_file": "signing.key"} if kind == "trtllm" else {}
    pair = [engine(kind, role, settings=settings, **traits) for role in ["prefill", "decode"]]
    router = fleet.router(*pair)
    assert text_of(chat(router, max_tokens=3)) == "one"
    assert "s3cret" not in router.log() + json.dumps(router.workers())


def test_a_client_that_leaves_during_prefill_aborts_it(pair, serve):
    prefill, decode = pair
    prefill.first_gate.clear()
    with start_chat(serve(*pair)):
        wait_for(lambda: prefill.waiting, "the request")
    wait_for(lambda: prefill.aborted, "the abort")
    assert not decode.requests


@pytest.mark.parametrize("hung_up", [False, True])
@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_a_prefill_that_ends_just_as_the_client_leaves_is_collected(pair, serve, mode, hung_up):
    prefill, decode = pair
    prefill.notices_disconnects = False
    prefill.first_gate.clear()
    router = serve(*pair, model={"mode": mode})
    with start_chat(router, max_tokens=1000):
        wait_for(lambda: prefill.waiting, "the request")
    wait_for(lambda: router.metric("baton_requests_in_flight") == 0, "the router to notice")
    if hung_up:
        wait_for(prefill.last_exchange.client_left, "the router to hang up")
    prefill.first_gate.set()
    wait_for(lambda: decode.requests and not decode.pinned, "decode to collect the cache")
    assert sampling_of(decode.requests[0])["max_tokens"] == 1


@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_decode_collects_the_cache_before_it_is_aborted(pair, serve, mode):
    decode = pair[1]
    decode.first_gate.clear()
    decode.later_gate.clear()
    router = serve(*pair, model={"mode": mode})
    with start_chat(router, max_tokens=1000, stream=True):
        wait_for(lambda: decode.waiting, "the decode leg")
    wait_for(lambda: router.metric("baton_requests_in_flight") == 0, "the router to notice")
    assert decode.pinned
    decode.first_gate.set()
    wait_for(lambda: decode.aborted, "the abort")
    assert not decode.pinned


def test_300_clients_that_leave_around_the_hand_off_strand_no_cache(pair, serve, fleet):
    router = serve(*pair)
    for i in range(300):
        with start_chat(router, words(i, 50), max_tokens=5, stream=True):
            wait_for(lambda i=i: len(pair[0].requests) > i, "the prefill leg")
    fleet.wait_until_idle()
    assert not pair[0].pinned


def test_a_worker_whose_key_has_changed_is_taken_out(engine, serve):
    worker = engine("vllm", "both")
    router = serve(worker)
    worker.api_key = "new"
    assert fetch(chat_url(router), chat_body())[0] == 502
    wait_for(lambda: "api_key_file" in (router.workers()[0]["down_because"] or ""), "the reason")


@pytest.mark.parametrize("has_tokenizer", [True, False])
def test_more_stops_than_vllm_takes_are_matched_by_baton(engine, serve, has_tokenizer):
    router = serve(engine("vllm", "both", has_tokenizer=has_tokenizer))
    assert text_of(chat(router, stop=["1", "2", "3", "4", "three"])) == "one two "
    assert text_of(chat(router, stop_token_ids=[ord("w"), *range(128, 256)])) == "one t"


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"temperature": 2.5}, "temperature"),
        ({"stop_token_ids": list(range(128, 256)), "min_tokens": 2}, "stop_token_ids"),
    ],
)
def test_what_is_past_vllms_limits_goes_to_another_engine_or_is_refused(
    engine, serve, fields, param
):
    vllm, other = engine("vllm", "both"), engine("trtllm", "both")
    assert refused(serve(vllm), **fields)["param"] == param
    router = serve(vllm, other)
    for i in range(3):
        chat(router, words(i, 50), **fields)
    assert not vllm.requests


@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_a_connector_that_pushes_gets_one_transfer_id_on_both_legs(engine, serve, mode):
    pair = [engine("vllm", role, connector="push") for role in ["prefill", "decode"]]
    router = serve(*pair, model={"mode": mode})
    assert text_of(chat(router, max_tokens=3)) == "one"
    assert router.metric("baton_missing_handoffs_total") == 0


def test_a_connector_that_gives_no_ticket_is_not_made_to_pin_more_caches(engine, serve):
    prefill, decode = (engine("vllm", role, connector="mooncake") for role in ["prefill", "decode"])
    router = serve(prefill, decode)
    for i in range(3):
        chat(router, words(i, 50))
    assert len(prefill.pinned) == 1
    prefill.pinned.clear()


def test_a_refusal_on_vllms_token_route_frees_prefills_cache(engine, serve):
    prefill, decode = engine("vllm", "prefill"), engine("vllm", "decode", refuses=True)
    refused(serve(prefill, decode))
    wait_for(lambda: not prefill.pinned, "the release")


def test_a_vllm_with_a_hung_rank_is_out_until_it_recovers_with_no_request_lost(engine, serve):
    worker = engine("vllm", "both")
    router = serve(worker)
    worker.is_hung = True
    wait_for(lambda: "/health_generate" in (router.workers()[0]["down_because"] or ""), "the cause")
    time.sleep(1)
    assert not router.is_ready()
    worker.is_hung = False
    router.wait_until_all_are_up()


def test_trtllms_generation_runs_whenever_it_has_the_prompts_tail_to_compute(engine, serve):
    prefill = engine("trtllm", "prefill", words=[IM_END], more_params={"remote_tail_start": 0})
    assert text_of(chat(serve(prefill, engine("trtllm", "decode")), max_tokens=3)) == "one"


@pytest.mark.parametrize(
    "traits",
    [{"tells_event_hosts": True}, {"settings": {"rank_hosts": ["127.0.0.1", "127.0.0.2"]}}],
    ids=["advertised", "configured"],
)
def test_ranks_on_another_host_are_followed(engine, serve, traits):
    hosts = ["127.0.0.1", "127.0.0.1", "127.0.0.2", "127.0.0.2"]
    worker = engine("vllm", "both", ranks=4, event_hosts=hosts, **traits)
    router = serve(worker, model={"routing": {"policy": "round_robin"}})
    for i in range(4):
        chat(router, words(i, 100))
    wait_for(lambda: all(rank["indexed_blocks"] for rank in router.ranks("both")), "the events")


def test_rank_hosts_must_share_the_ranks_evenly(engine, fleet):
    worker = engine("vllm", "both", ranks=3, settings={"rank_hosts": ["127.0.0.1", "::1"]})
    fleet.router(worker, wait=False).wait_for_line("3 ranks cannot be shared evenly", seconds=20)
