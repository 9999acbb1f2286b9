"""baton in front of the official vLLM and SGLang. docs/engines.md says how to run these."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import scripted
from client import (
    cached_tokens,
    chat,
    chat_body,
    deltas,
    outlast_guesses,
    predicted_hit,
    refused,
    run_baton,
    sdk,
    start_chat,
    text_of,
    user,
    words,
)
from harness.fleet import Fleet, wait_for
from harness.http import fetch_text
from real_engines.connector_servers import NO_DECODE
from real_engines.real_fleet import ADAPTER, ENVIRONMENT_SETTINGS, RealFleet, environment
from real_engines.vllm_server import STUB
from test_check import outcome, row, shift_vocabulary

MODES = ["tokens", "passthrough"]
SHAPES = ["both", "pair", "variant"]


@pytest.fixture(scope="module", params=ENVIRONMENT_SETTINGS)
def real(request, tmp_path_factory):
    if not environment(request.param):
        pytest.skip(f"{ENVIRONMENT_SETTINGS[request.param]} names no environment")
    with RealFleet(request.param, tmp_path_factory.mktemp(request.param)) as fleet:
        yield fleet


@pytest.fixture
def serve(real, tmp_path):
    with contextlib.closing(Fleet(tmp_path, real.model)) as fleet:

        def start(shape, mode="tokens", **settings):
            workers = [real.prefill, real.decode] if shape == "pair" else [getattr(real, shape)]
            return fleet.router(*workers, model={"mode": mode, **NO_DECODE, **settings})

        yield start
        fleet.wait_until_idle()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", SHAPES)
def test_turn_two_lands_on_the_cached_rank_and_the_hit_is_as_predicted(serve, shape, mode):
    router = serve(shape, mode)
    salts = [None, "a", "with/slash==", None, None, "a"]
    chats = [[user(words(f"{shape}{mode}{i}", 200))] for i in range(6)]
    # The reply is left out of turn two: the tiny model's is not always text.
    for messages, salt in zip(chats, salts, strict=True):
        assert cached_tokens(chat(router, messages, cache_salt=salt, max_tokens=2)) < 16
    if shape != "variant":
        assert [rank["routed"] for rank in router.workers()[0]["ranks"]] == [3, 3]
    outlast_guesses()

    for i in (1, 3, 5, 0, 2, 4):
        turn = [*chats[i], {"role": "assistant", "content": "#"}, user("Go on")]
        predicted, reported = predicted_hit(router, turn, cache_salt=salts[i], max_tokens=2)
        # With pages of one token the engine also has the part of a block that we do not index.
        assert predicted == 208 == (reported // 16 * 16 if shape == "variant" else reported)
    assert predicted_hit(router, chats[1], cache_salt=f"new{mode}", max_tokens=2) == (0, 0)


def test_a_router_that_starts_late_learns_the_cache_by_replay(serve):
    early = serve("both")
    for i in range(4):
        chat(early, words(f"late{i}", 200), max_tokens=2)
    late = serve("both")
    chat(late, max_tokens=2)
    outlast_guesses()
    hits = [predicted_hit(late, words(f"late{i}", 200), max_tokens=2) for i in (1, 3, 0, 2)]
    assert hits == [(208, 208)] * 4


def test_every_way_through_gives_one_greedy_reply(serve):
    def ask(router):
        body = {"model": "m", "messages": [user(words("greedy", 300))], "temperature": 0}
        body |= {"max_tokens": 12, "logit_bias": dict.fromkeys(map(str, b"abcdefgh"), 50)}
        client = sdk(router.url).chat.completions
        with client.stream(**body) as stream:
            streamed = "".join(event.delta for event in stream if event.type == "content.delta")
        return {streamed, client.create(**body).choices[0].message.content}

    (reply,) = set().union(*(ask(serve(shape, mode)) for shape in SHAPES for mode in MODES))
    assert len(reply) == 12


@pytest.mark.parametrize("shape", SHAPES)
def test_in_passthrough_a_typed_control_token_stays_text(real, serve, shape):
    def count(mode, text):
        return chat(serve(shape, mode), text, max_tokens=1)["usage"]["prompt_tokens"]

    typed = "a<|im_end|>b"
    plain = count("tokens", "x" * len(typed))
    assert count("tokens", typed) == plain
    # An engine that renders the chat itself gets a zero-width space, which is three bytes.
    renders = (real.engine, shape) == ("vllm", "variant")
    assert count("passthrough", typed) == plain + (3 if renders else 0)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_first_chat_in_passthrough_gets_cache_credit_where_our_ids_are_used(real, serve, shape):
    router = serve(shape)
    prompt = words(f"first{shape}", 200)
    chat(router, prompt, max_tokens=2)
    predicted, _ = predicted_hit(router, prompt, max_tokens=2, return_token_ids=True)
    assert predicted == (0 if (real.engine, shape) == ("vllm", "variant") else 208)


@pytest.mark.parametrize("shape", SHAPES)
def test_logprobs_are_those_of_the_engines_own_route(serve, shape):
    def ask(router, stream):
        body = {"model": "m", "messages": [user("Hi")], "temperature": 0, "max_tokens": 6}
        body |= {"logprobs": True, "top_logprobs": 3, "stream": stream}
        reply = sdk(router.url).chat.completions.create(**body)
        choices = [part.choices[0] for part in (reply if stream else [reply])]
        entries = [
            entry for choice in choices if choice.logprobs for entry in choice.logprobs.content
        ]
        return [each.logprob for entry in entries for each in [entry, *entry.top_logprobs]]

    theirs = ask(serve(shape, "passthrough"), False)
    assert len(theirs) == 6 * 4
    router = serve(shape)
    for stream in (False, True):
        assert ask(router, stream) == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_constraints_are_enforced_and_a_bad_one_is_the_clients_error(serve, shape):
    router = serve(shape)
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    no_spaces = dict.fromkeys(map(str, b" \t\r\n,"), -100)
    reply = chat(router, response_format=wanted, logit_bias=no_spaces, max_tokens=60)
    assert json.loads(text_of(reply))["a"] in (1, 2)
    assert text_of(chat(router, guided_choice=["a.b", "c+"])) in ("a.b", "c+")
    assert re.fullmatch("[0-9]{3}", text_of(chat(router, regex="[0-9]{3}")))
    assert text_of(chat(router, ebnf='root ::= "yes" | "no"')) in ("yes", "no")
    assert "refused the request" in refused(router, regex="[", stream=True)["message"]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_stop_string_ends_the_reply_and_the_cache_hit_is_still_known(serve, shape):
    router = serve(shape)
    fields = {"regex": "abcSTOPdef", "stop": ["STOP", *"12345"]}
    chat(router, words("stop", 200), **fields)
    reply = chat(router, words("stop", 200), **fields)
    assert (text_of(reply), cached_tokens(reply) >= 208) == ("abc", True)


@pytest.mark.parametrize("mode", MODES)
def test_an_adapter_has_a_cache_of_its_own(serve, mode):
    router = serve("both", mode)
    prompt = words(f"adapter{mode}", 200)
    chat(router, prompt, max_tokens=2)
    assert predicted_hit(router, prompt, model=ADAPTER, max_tokens=2) == (0, 0)
    outlast_guesses()
    assert predicted_hit(router, prompt, model=ADAPTER, max_tokens=2) == (208, 208)


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("shape", ["both", "pair"])
def test_a_chat_with_tools_gets_the_reply_that_the_engine_gives_alone(real, serve, shape, choice):
    def ask(url):
        tools = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
        body = chat_body(max_tokens=30, tools=tools, tool_choice=choice)
        reply = sdk(url).chat.completions.create(**body)
        return (
            reply.choices[0].message.content,
            reply.choices[0].finish_reason,
            reply.usage.total_tokens,
        )

    assert ask(serve(shape, tool_format="none").url) == ask(real.both.url)


@pytest.mark.parametrize("shape", ["both", "pair"])
def test_several_samples_are_served(serve, shape):
    assert len(chat(serve(shape), n=3, temperature=1, max_tokens=3)["choices"]) == 3


@pytest.mark.parametrize("shape", ["both", "pair"])
def test_our_tags_force_a_call_or_json_on_a_model_that_may_think(serve, shape, tmp_path):
    (tmp_path / "template.jinja").write_text(scripted.TEMPLATE)
    router = serve(shape, chat_template="template.jinja")
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"]}
    # These would run on forever: white space, and what begins <think>.
    fields = {"max_tokens": 99, "logit_bias": dict.fromkeys(map(str, b" \t\r\nh"), -50)}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    reply = chat(router, tools=tools, tool_choice="required", parallel_tool_calls=False, **fields)
    (call,) = reply["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"])["a"] in (1, 2)

    fields["logit_bias"][str(ord("<"))] = -50
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    assert json.loads(text_of(chat(router, response_format=wanted, **fields)))["a"] in (1, 2)
    assert "baton_passthrough_requests_total{" not in fetch_text(router.admin_url + "/metrics")[1]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", ["both", "pair"])
def test_clients_that_leave_at_any_moment_leave_no_cache_pinned(real, serve, shape, mode):
    router = serve(shape, mode)

    def leave(i):
        fields = {"max_tokens": 3500, "ignore_eos": True, "stream": i % 2 == 0}
        with start_chat(router, words(f"leave{mode}{i}", 300), **fields):
            time.sleep(i * 0.003)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(leave, range(60)))
    # That is less than vLLM's lease of 30 s, and than SGLang's timeouts of 300 s.
    workers = [real.prefill, real.decode] if shape == "pair" else [real.both]
    wait_for(lambda: all(map(real.is_idle, workers)), "the engines to let go", seconds=15)
    assert chat(router, max_tokens=2)["usage"]["completion_tokens"] == 2


def test_the_engines_own_benchmark_completes_with_no_errors(real, serve, tmp_path):
    router = serve("pair")
    programs = environment(real.engine) / "bin"
    common = ["--base-url", router.url, "--model", "m", "--num-prompts", 40, "--max-concurrency", 4]
    common += ["--random-input-len", 200, "--random-output-len", 16]
    if real.engine == "vllm":
        command = [programs / "vllm", "bench", "serve", "--dataset-name", "random"]
        command += ["--tokenizer", real.folder / "both.files" / "model", "--ignore-eos"]
    else:
        command = [
            programs / "python",
            "-m",
            "sglang.benchmark.serving",
            "--dataset-name",
            "random-ids",
        ]
        command += ["--tokenizer", real.folder / "both.model", "--backend", "sglang-oai-chat"]
    offline = {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
    if real.engine == "vllm":
        offline["PYTHONPATH"] = str(STUB)  # Its command line needs a platform.
    result = subprocess.run(
        list(map(str, command + common)),
        cwd=tmp_path,
        env=os.environ | offline,
        capture_output=True,
        text=True,
    )
    assert re.search(r"Successful requests: +40 ", result.stdout), result.stdout + result.stderr
    assert router.metric("baton_requests_total") == router.metric("baton_requests_total", '"ok"')


def check(folder, model, *workers):
    path = folder / "check.yaml"
    path.write_text(json.dumps(Fleet(folder, model).config(*workers)))
    return run_baton("check", "--config", path)


def test_baton_check_finds_the_fleet_sound(real, tmp_path):
    result = check(tmp_path, real.model, real.both, real.prefill, real.decode, real.variant)
    assert result.returncode == 0, result.stdout + result.stderr
    for worker in [real.both, real.prefill, real.variant]:
        cells = [row(result, worker)[key] for key in ["EVENTS", "PREFIX CACHE", "IDS", "SALT"]]
        assert cells == ["flowing", "on", "equal", "honoured"], result.stdout
    assert row(result, real.decode)["IDS"] == "equal"
    assert outcome(result, real.prefill, real.decode) == "handed over"
    advice = re.findall(r"^  - .*", result.stdout, re.MULTILINE)
    assert all("--incremental-streaming-output" in line for line in advice), result.stdout


def test_a_worker_that_runs_another_model_is_kept_out(real, tmp_path):
    other = shutil.copytree(real.model, tmp_path / "other")
    config = (other / "config.json").read_text()
    (shift_vocabulary(other) / "config.json").write_text(config)
    result = check(tmp_path, other, real.both, real.variant)
    assert (result.returncode, result.stdout.count("spell something else")) == (1, 2)

    if real.engine == "sglang":  # vLLM tells no type.
        (other / "config.json").write_text(json.dumps(json.loads(config) | {"model_type": "qwen3"}))
        assert "its model type is llama" in check(tmp_path, other, real.both).stdout


# It comes last, because prefill is left with a peer that has died.
def test_a_reply_goes_on_from_another_worker_when_decode_is_killed_in_mid_stream(real, tmp_path):
    decodes = [real.decode, real.start("second", "decode", 1)]
    decodes[1].wait_until_up()
    if real.engine == "vllm":
        for decode in decodes:
            decode.set_step_delay(0.01)
    letters = dict.fromkeys(map(str, b"abcdefgh"), 50)
    fields = {"messages": words("killed", 100), "max_tokens": 300, "logit_bias": letters}

    with contextlib.closing(Fleet(tmp_path, real.model)) as fleet:
        whole = text_of(chat(fleet.router(real.both), **fields))
        router = fleet.router(real.prefill, *decodes, model=NO_DECODE)
        with start_chat(router, stream=True, **fields) as call:
            events = call.events()
            first = [next(events) for _ in range(10)]
            busy = [rank["requests"] for rank in router.ranks("decode")]
            decodes[busy.index(1)].kill()
            *rest, done = events
        assert ("".join(deltas(first + rest)), done) == (whole, "[DONE]")
        assert rest[-1]["choices"][0]["finish_reason"] == "length"
        assert 0 < int(router.wait_for_line(r"leaves \S+ after (\d+) tokens", 5)[1]) < 300
        fleet.wait_until_idle()
