"""A prompt's logprobs. SGLang runs the demo's real model, and vLLM the stub."""

import contextlib

import pytest

from harness.fleet import DEMO_MODEL, Fleet
from harness.http import fetch, fetch_ok
from real_engines.real_fleet import ENVIRONMENT_SETTINGS, download, environment, run_client
from real_engines.sglang_server import SglangServer
from real_engines.vllm_server import VllmServer

# The first answer is the right one. After the last, the model's next token is its end token.
QUESTIONS = [
    ["The capital of France is", "Paris", "Berlin", "a kind of cheese"],
    ["Water freezes at zero degrees", "Celsius.", "of freedom.", "per hour."],
    ["Two plus two equals", "four", "five", "twenty-two"],
    ["The largest planet is", "Jupiter", "Mercury", "the Moon"],
    ["Bees make", "honey", "steel", "café crème"],
    ["A week has", "seven days", "nine days", "七天"],
    ["<|im_start|>user\nSay yes.<|im_end|>\n<|im_start|>assistant\nI say:", "Yes.", "No."],
]


@pytest.fixture(scope="module", params=ENVIRONMENT_SETTINGS)
def real(request, tmp_path_factory):
    """A fleet with no router yet, and its servers by role."""
    engine, folder = request.param, tmp_path_factory.mktemp(request.param)
    if not environment(engine):
        pytest.skip(f"{ENVIRONMENT_SETTINGS[engine]} names no environment")
    model = download(DEMO_MODEL, folder / "model")
    with contextlib.ExitStack() as stack:
        servers = {}
        for role in ("both", "prefill", "decode"):
            kind = VllmServer if engine == "vllm" else SglangServer
            servers[role] = kind(environment(engine), model, role, folder / f"{role}.log")
            stack.callback(servers[role].stop)
        for server in servers.values():
            server.wait_until_up()
        fleet = stack.enter_context(contextlib.closing(Fleet(folder, model)))
        yield fleet, servers
        fleet.wait_until_idle()


def start(real, shape):
    fleet, servers = real
    return fleet.router(*[servers[role] for role in shape.split("+")])


@pytest.mark.parametrize("shape", ["both", "prefill+decode"])
def test_lm_eval_scores_as_it_does_on_the_engine(real, shape):
    fleet, servers = real
    theirs = run_client("lm_eval", QUESTIONS, servers["both"].url, fleet.model)
    ours = run_client("lm_eval", QUESTIONS, start(real, shape).url, fleet.model)
    pairs = list(zip(ours["scores"], theirs["scores"], strict=True))
    print(ours["accuracy"], "largest difference", max(abs(a[0] - b[0]) for a, b in pairs))
    assert ours["accuracy"] == theirs["accuracy"]
    # The last bits depend on what else is in the engine's batch.
    assert all(a[0] == pytest.approx(b[0], abs=1e-3) and a[1] == b[1] for a, b in pairs)


@pytest.mark.parametrize("max_tokens", [0, 1, 4])
def test_an_echo_has_the_engines_own_tokens_and_logprobs(real, max_tokens):
    body = {"model": "m", "prompt": "Once upon a time there", "temperature": 0}
    body |= {"echo": True, "logprobs": 3, "max_tokens": max_tokens}
    url = real[1]["both"].url + "/v1/completions"
    [theirs] = fetch_ok(url, body | {"max_tokens": 4})["choices"]
    length = 5 + max_tokens
    for shape in ("both", "prefill+decode"):
        status, reply = fetch(start(real, shape).url + "/v1/completions", body)
        if shape != "both" and max_tokens > 1:
            assert (status, reply["error"]["param"]) == (400, "echo")
            continue
        [ours] = reply["choices"]
        assert ours["text"] == "".join(theirs["logprobs"]["tokens"][:length])
        assert ours["logprobs"]["token_logprobs"] == pytest.approx(
            theirs["logprobs"]["token_logprobs"][:length], abs=1e-3
        )
        likeliest = zip(
            *(c["logprobs"]["top_logprobs"][1:length] for c in (ours, theirs)), strict=True
        )
        assert all(set(a) >= set(b) for a, b in likeliest)
