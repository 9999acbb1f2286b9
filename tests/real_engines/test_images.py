"""Images in tokens mode, on the engines' own processors, schedulers and caches.

SGLang also runs the model. vLLM has the stub in its place, which sees no pixels.
"""

import contextlib
import subprocess
from pathlib import Path

import pytest

import tiny_model
from client import cached_tokens, chat, chat_body, chat_url, key, outlast_guesses, refused, text_of
from harness.fleet import Fleet, wait_for
from harness.http import fetch, fetch_ok
from images import IMAGE_PAD, TEMPLATE, TOKENS, png, showing, with_wrong_checksum
from real_engines.connector_servers import (
    NO_DECODE,
    ConnectorServers,
    loaded_tokens,
    up,
    vllm_environment,
)
from real_engines.real_fleet import ENVIRONMENT_SETTINGS, environment
from real_engines.sglang_server import SglangServer
from real_engines.vllm_server import VllmServer
from test_reference_prompts import DATA, unpack_model

SETUPS = ["sglang-qwen", "sglang-gemma", "vllm-qwen", "vllm-smol", "vllm-gemma"]


def write_model(kind, folder, engine):
    folder.mkdir()
    if kind == "qwen":
        tokens = [*TOKENS, "<|video_pad|>"]
        tiny_model.write_text_files(folder, tokens, TEMPLATE, image_token_id=IMAGE_PAD)
    if kind == "gemma":
        if not DATA.is_dir():
            pytest.skip("there is no ../shared/data")
        unpack_model("gemma3", folder)
        (folder / "chat_template.jinja").symlink_to(DATA / "templates/trl-gemma3.jinja")
    script = Path(__file__).with_name("vision_models.py")
    subprocess.run([environment(engine) / "bin/python", script, kind, folder], check=True)
    return folder


class VisionFleet(contextlib.ExitStack):
    """`both` has two ranks. Qwen also has a pair."""

    def __init__(self, engine, kind, folder):
        super().__init__()
        self.engine, self.folder = engine, folder
        self.model = write_model(kind, folder / "model", engine)
        self.both = self.start("both", 2)
        self.pair = [self.start("prefill", 1), self.start("decode", 1)] if kind == "qwen" else []

    def start(self, role, ranks):
        basics = environment(self.engine), self.model, role, self.folder / f"{role}.log"
        if self.engine == "vllm":
            server = VllmServer(*basics, ranks=ranks)
        else:
            flags = [
                "--enable-cache-report",
                "--enable-multimodal",
                "--mm-attention-backend",
                "sdpa",
            ]
            server = SglangServer(*basics, ranks=ranks, flags=flags, event_format="dynamo")
        self.callback(server.stop)
        return server


@pytest.fixture(scope="module", params=SETUPS)
def real(request, tmp_path_factory):
    engine, kind = request.param.split("-")
    if not environment(engine):
        pytest.skip(f"{ENVIRONMENT_SETTINGS[engine]} names no environment")
    with VisionFleet(engine, kind, tmp_path_factory.mktemp(request.param)) as fleet:
        for server in [fleet.both, *fleet.pair]:
            server.wait_until_up()
        yield fleet


@pytest.fixture
def serve(real, tmp_path):
    with contextlib.closing(Fleet(tmp_path, real.model)) as fleet:

        def start(shape, model=None, **settings):
            workers = real.pair if shape == "pair" else [real.both]
            if not workers:
                pytest.skip("only one model is run on a pair")
            return fleet.router(*workers, model=NO_DECODE | (model or {}), **settings)

        yield start
        fleet.wait_until_idle()


def send(router, messages, headers=None):
    """The reply, and the router's own record of it."""
    reply = fetch_ok(chat_url(router), chat_body(messages, max_tokens=2), headers)
    wait_for(router.is_idle, "the request to be counted")
    return reply, router.ask_admin("/requests")["requests"][0]


@pytest.mark.parametrize("shape", ["both", "pair"])
def test_ten_screenshots_stay_on_one_rank_and_hit_as_predicted(serve, shape, tmp_path):
    tenants = [{"name": name, "key_file": str(tmp_path / name)} for name in ("a", "b")]
    for tenant in tenants:
        Path(tenant["key_file"]).write_text(f"secret-of-{tenant['name']}")
    router = serve(shape, tenants=tenants)
    messages, ranks, last_tokens = [], set(), 0
    for turn in range(10):
        size = (280, 168) if turn % 4 else (224, 224 + turn * 7)
        messages.append(showing(png(f"{shape}{turn}", *size), f"Screen {turn} of {shape}. Next?"))
        reply, record = send(router, messages, key("a"))
        print(turn, record["prompt_tokens"], record["predicted_hit"], cached_tokens(reply))
        assert record["mode"] == "tokens"
        assert cached_tokens(reply) >= last_tokens - 32
        assert record["predicted_hit"] == pytest.approx(cached_tokens(reply), rel=0.05)
        ranks.add(record["prefill"]["rank"])
        last_tokens = reply["usage"]["prompt_tokens"]
        messages.append({"role": "assistant", "content": "#"})
        outlast_guesses()
    assert len(ranks) == 1

    reply, record = send(router, messages[:-1], key("b"))
    assert (record["predicted_hit"], cached_tokens(reply)) == (0, 0)
    # SGLang's events repeat the labels that the first tenant gave these images.
    outlast_guesses()
    reply, record = send(router, [*messages, showing("And now?")], key("b"))
    assert record["predicted_hit"] == pytest.approx(last_tokens, abs=32)
    assert record["predicted_hit"] == pytest.approx(cached_tokens(reply), rel=0.05)


@pytest.mark.parametrize("shape", ["both", "pair"])
def test_the_reply_and_the_usage_are_those_of_the_engines_own_route(real, serve, shape):
    messages = [showing(png(1), png(2, 168, 140), "Two"), {"role": "assistant", "content": "#"}]
    messages.append(showing(png(3, 140, 140)))
    theirs = fetch_ok(real.both.url + "/v1/chat/completions", chat_body(messages, max_tokens=8))
    router = serve(shape)
    for _ in range(2):
        ours = chat(router, messages, max_tokens=8)
        assert ours["usage"]["prompt_tokens"] == theirs["usage"]["prompt_tokens"]
        assert text_of(ours).strip() == text_of(theirs).strip()
    if real.engine == "sglang" and not real.pair:
        return  # SGLang does not say where one of Gemma's images ends and the next begins.
    explained = router.ask_admin("/explain", chat_body(messages))
    assert explained["prompt_tokens"] == theirs["usage"]["prompt_tokens"]


def test_a_reply_with_no_limit_may_fill_what_a_new_image_leaves(serve):
    router = serve("both")
    body = chat_body([showing(png(4, 308, 308), "Go on")], max_tokens=None, stop=list("aeiou "))
    assert fetch_ok(chat_url(router), body)["usage"]["prompt_tokens"] > 64
    source = {"type": "base64", "media_type": "image/png"}
    source["data"] = showing(png(5, 336, 308))["content"][0]["image_url"]["url"].split(",")[1]
    body = {"model": "m", "max_tokens": 8150, "stop_sequences": list("aeiou ")}
    body["messages"] = [{"role": "user", "content": [{"type": "image", "source": source}]}]
    assert fetch_ok(router.url + "/v1/messages", body)["usage"]["output_tokens"] > 0


@pytest.mark.parametrize("shape", ["both", "pair"])
def test_an_image_that_only_the_engine_finds_broken_is_named_and_no_worker_is_blamed(serve, shape):
    router = serve(shape)
    sound = png(6)
    error = refused(router, [showing("Look", with_wrong_checksum(sound))])
    assert (error["param"], error["code"]) == ("messages[0].content[1]", "invalid_image"), error
    assert f"leaves {router.workers()[0]['url']}" not in router.log()
    assert chat(router, [showing(sound)])["usage"]["completion_tokens"] > 0


def test_baton_connector_moves_a_cache_only_for_the_same_image(tmp_path):
    vllm_environment()
    model = write_model("qwen", tmp_path / "model", "vllm")
    with (
        ConnectorServers(model, tmp_path) as servers,
        contextlib.closing(Fleet(tmp_path, model)) as fleet,
    ):
        prefill, decode = up(*(servers.start(role, role) for role in ("prefill", "decode")))
        reply = chat(fleet.router(prefill, decode, model=NO_DECODE), [showing(png(1, 280, 168))])
        assert loaded_tokens(decode) >= reply["usage"]["prompt_tokens"] - 1

        def ask(server, seed, params):
            body = chat_body([showing(png(seed, 280, 168))], max_tokens=1)
            return fetch(chat_url(server), body | {"kv_transfer_params": params})

        for made_for, used_for, status in [(2, 2, 200), (3, 4, 500)]:
            ticket = ask(prefill, made_for, {"do_remote_decode": True})[1]["kv_transfer_params"]
            assert ask(decode, used_for, ticket)[0] == status
