"""What clients expect of any server: packed bodies, model names, running usage and browsers."""

import gzip
import http.client
import json
import subprocess
import zlib

import pytest

from client import chat, chat_body, chat_url, program, refused, run_baton, sdk, start_chat, user
from harness.fleet import wait_for
from harness.http import Call, fetch, fetch_ok
from tiny_model import CONTEXT

ORIGIN = "https://app.example"


def zstd(data):
    return subprocess.run([program("zstd")], input=data, capture_output=True, check=True).stdout


def in_two(pack):
    return lambda data: pack(data[:9]) + pack(data[9:])


PACKERS = [("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstd)]


@pytest.mark.parametrize(
    ("coding", "pack"),
    [*PACKERS, ("GZIP", in_two(gzip.compress)), ("zstd", in_two(zstd)), ("identity", bytes)],
)
def test_a_packed_body_is_served_as_a_plain_one(router, coding, pack):
    body = json.dumps(chat_body()).encode()
    reply = fetch_ok(chat_url(router), pack(body), {"Content-Encoding": coding})
    assert reply["choices"] == chat(router)["choices"]


def test_a_packed_body_is_bounded_once_unpacked_and_a_broken_one_is_named(fleet):
    router = fleet.router(fleet.worker("both", "--sim-instant"), limits={"body": "100KB"})

    def error_of(data, coding):
        status, reply = fetch(chat_url(router), data, {"Content-Encoding": coding})
        return status, reply["error"]["message"]

    for coding, pack in PACKERS:
        too_large = "the request body unpacks to over the limit of 100000 bytes"
        assert error_of(pack(b" " * 20_000_000), coding) == (413, too_large)
        cut_short = f"the body is not valid {coding}: it is cut short"
        assert error_of(pack(b"{}")[:-3], coding) == error_of(b"", coding) == (400, cut_short)
        assert error_of(b'{"plain": 1}', coding)[1].startswith(f"the body is not valid {coding}")
    status, message = error_of(b"{}", "br")
    assert status == 415
    assert "'br'" in message
    wait_for(lambda: router.metric("baton_bytes_in_flight") == 0, "the bytes to be given back")


def test_a_model_is_found_by_its_aliases_and_tells_its_context(fleet, mock):
    first = fleet.model_entry("org/m", fleet.worker("both", "--sim-instant"))
    second = fleet.model_entry(
        "small", mock("both", None, context_length=1000, max_req_input_len=990)
    )
    models = [
        first | {"aliases": ["gpt-4o", "x-*[1m]", "claude-*"]},
        second | {"aliases": ["claude-haiku"]},
    ]
    router = fleet.router(models=models)
    assert chat(router, model="claude-opus-9")["model"] == "claude-opus-9"
    assert chat(router, model="x-a[1m]")["model"] == "x-a[1m]"
    for unknown in ["gpt-4", "x-am"]:
        assert fetch(chat_url(router), chat_body(model=unknown))[0] == 404

    client = sdk(router.url)
    lengths = {card.id: card.max_model_len for card in client.models.list()}
    small = lengths["small"]
    assert 990 <= small <= 1000
    assert lengths == {"org/m": CONTEXT, "gpt-4o": CONTEXT, "small": small, "claude-haiku": small}
    for name, length in [*lengths.items(), ("claude-x", CONTEXT)]:
        card = client.models.retrieve(name)
        assert (card.id, card.max_model_len) == (name, length)
    assert fetch_ok(router.url + "/v1/models/org/m")["id"] == "org/m"
    status, reply = fetch(router.url + "/v1/models/other")
    assert (status, reply["error"]["code"]) == (404, "model_not_found")

    models[1]["aliases"] = ["gpt-4o"]
    assert "another model is named 'gpt-4o'" in router.reload(fleet.config(models=models))


def test_the_same_workers_under_two_names_are_one_fleet(fleet):
    worker = fleet.worker("both", "--sim-decode-step", 0.05)
    models = [fleet.model_entry(name, worker) for name in ["m", "twin"]]
    router = fleet.router(models=models)
    with start_chat(router, model="twin", stream=True, max_tokens=500) as call:
        next(call.events())
        assert [rank["requests"] for rank in router.ranks("both")] == [1, 1]

    models[1] = fleet.model_entry("twin", worker, fleet.worker("both", "--sim-instant"))
    assert router.reload(fleet.config(models=models)) == "reloaded the config"
    assert "models m and twin have a worker in common" in router.log()
    assert [each["model"] for each in router.workers()] == ["m", "twin", "twin"]


def test_a_shared_fleet_outlives_the_first_of_its_models(fleet, key_file):
    drained, other = (fleet.worker("both", "--sim-instant") for _ in range(2))
    models = [fleet.model_entry(name, drained, other) for name in ["m", "twin"]]
    admin = {"admin_key_file": key_file("admin")}
    router = fleet.router(models=models, **admin)
    router.ask_admin("/workers/drain", {"url": drained.url, "model": "m"})
    assert router.reload(fleet.config(models=models[1:], **admin)) == "reloaded the config"
    assert chat(router, model="twin")["model"] == "twin"
    assert router.states() == {drained.url: "drained", other.url: "up"}


@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_each_event_tells_the_usage_so_far_if_asked(engine, serve, mode):
    router = serve(engine("vllm", "both"), model={"mode": mode})
    options = {"include_usage": True, "continuous_usage_stats": True}
    with start_chat(router, stream=True, stream_options=options) as call:
        *events, last, _ = call.events()
    text = ""
    for event in events:
        text += event["choices"][0]["delta"].get("content") or ""
        assert event["usage"]["completion_tokens"] == len(text)
        assert event["usage"]["prompt_tokens"] == last["usage"]["prompt_tokens"]
    assert len(text) == last["usage"]["completion_tokens"] == 20


def test_on_messages_a_limit_past_the_context_is_cut_to_the_room_that_is_left(router):
    def ask(length):
        body = {"model": "m", "max_tokens": 32000, "ignore_eos": True}
        return fetch(router.url + "/v1/messages", body | {"messages": [user("a" * length)]})

    status, reply = ask(CONTEXT - 200)
    assert (status, reply["stop_reason"]) == (200, "max_tokens")
    assert 150 < reply["usage"]["output_tokens"] < 200
    status, reply = ask(CONTEXT)
    assert status == 400
    assert reply["error"]["message"].startswith("prompt is too long")
    assert refused(router, max_tokens=32000)["code"] == "context_length_exceeded"


def test_a_hosted_tool_is_refused_if_it_is_the_only_one_or_the_forced_one(agent):
    search = {"type": "web_search_20250305", "name": "web_search"}
    other = {"name": "f", "input_schema": {}}
    body = {"model": "m", "max_tokens": 9, "messages": [user("Greet")]}
    forced = {"tools": [search, other], "tool_choice": {"type": "tool", "name": "web_search"}}
    for route, fields in [
        ("messages", {"tools": [search]}),
        ("messages", forced),
        ("responses", {"input": "Greet", "tools": [{"type": "web_search"}]}),
    ]:
        status, reply = fetch(f"{agent.url}/v1/{route}", body | fields)
        assert status == 400
        assert "'tools[0].type' is web_search" in reply["error"]["message"]
    fetch_ok(agent.url + "/v1/messages", body | {"tools": [search, other]})


def test_a_websocket_is_turned_away_with_the_status_that_ends_the_tries(router):
    headers = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert fetch(router.url + "/v1/responses", headers=headers)[0] == 426


def preflight(router, origin):
    connection = http.client.HTTPConnection(router.url.removeprefix("http://"))
    headers = {"Origin": origin, "Access-Control-Request-Headers": "authorization, x-stainless-os"}
    connection.request("OPTIONS", "/v1/chat/completions", headers=headers)
    with connection.getresponse() as response:
        response.read()
    connection.close()
    return response


def test_only_pages_of_the_listed_origins_may_call(fleet, tenant):
    worker = fleet.worker("both", "--sim-instant")
    router = fleet.router(worker, tenants=[tenant("a")], cors_origins=["https://App.example/"])
    allowed = preflight(router, ORIGIN)
    assert (allowed.status, allowed.headers["Access-Control-Allow-Origin"]) == (200, ORIGIN)
    assert allowed.headers["Access-Control-Allow-Headers"] == "authorization, x-stainless-os"
    other = preflight(router, ORIGIN + ".evil.example")
    assert (other.status, other.headers["Access-Control-Allow-Origin"]) == (403, None)
    # The page must be able to read an error too, and the admin port is never open to it.
    for url, header in [(chat_url(router), ORIGIN), (router.admin_url + "/workers", None)]:
        with Call(url, headers={"Origin": ORIGIN}) as call:
            assert call.response.headers["Access-Control-Allow-Origin"] == header

    router.reload(fleet.config(worker))
    assert preflight(router, ORIGIN).status == 403
    router.config_path.write_text(json.dumps(fleet.config(worker, cors_origins=["app.example"])))
    assert (
        "expected an origin"
        in run_baton("check", "--offline", "--config", router.config_path).stderr
    )
