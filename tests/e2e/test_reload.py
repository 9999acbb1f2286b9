"""SIGHUP."""

import json
import shutil
import ssl
import time
from pathlib import Path

import pytest

from client import (
    chat,
    chat_body,
    chat_url,
    deltas,
    key,
    outlast_guesses,
    predicted_hit,
    run_baton,
    start_chat,
    text_of,
    words,
)
from harness.fleet import free_ports, wait_for
from harness.http import Call, fetch, fetch_ok
from mock_worker import hangs, says
from steady_load import SteadyLoad

RELOADED = "reloaded the config"
QUICK = ["--sim-decode-step", 0.002]


def test_twenty_reloads_that_swap_every_worker_fail_no_request(fleet):
    pairs = [[fleet.worker(role, *QUICK) for role in ["prefill", "decode"]] for _ in range(2)]
    router = fleet.router(*pairs[0])
    with SteadyLoad(router.url) as load:
        for turn in range(1, 21):
            pair = pairs[turn % 2]
            policy = {"routing": {"policy": ["predictive", "least_load", "dynamo"][turn % 3]}}
            assert router.reload(fleet.config(*pair, model=policy)) == RELOADED
            load.wait_for_more()
            assert {w["url"] for w in router.workers() if w["up"]} == {w.url for w in pair}
    assert router.metric("baton_reloads_total", "ok") == 20
    assert (
        "baton_retries_total{" not in Call(router.admin_url + "/metrics").response.read().decode()
    )


def test_a_worker_of_another_engine_does_not_reverse_the_meaning_of_priority(fleet, engine):
    vllm, other = engine("vllm", "both"), engine("trtllm", "both")
    router = fleet.router(vllm)
    assert router.reload(fleet.config(vllm, other)) == RELOADED
    chat(router, priority=5, bad_words=["x"])
    assert vllm.requests[0]["priority"] == 5
    assert "set routing.priority to lower_first" in router.log()


@pytest.mark.parametrize("kind", ["sglang", "vllm"])
def test_the_index_outlasts_a_reload(fleet, engine, kind):
    first, second = (
        fleet.worker("both", "--sim-instant") if kind == "sglang" else engine(kind, "both")
        for _ in range(2)
    )
    router = fleet.router(first)
    if kind == "vllm":
        first.wait_for_subscribers()
    chat(router, words(0, 1000))
    outlast_guesses()
    model = {"routing": {"other_routers": True}}
    assert router.reload(fleet.config(second, first, model=model)) == RELOADED
    predicted, reported = predicted_hit(router, words(0, 1000))
    assert predicted == reported > 900


def test_a_removed_worker_finishes_its_stream_and_is_then_left_alone(fleet, engine, mock):
    old, new = engine("vllm", "both"), mock("both", says(b"new"))
    router = fleet.router(old)
    old.later_gate.clear()
    with start_chat(router, stream=True, max_tokens=7) as call:
        wait_for(lambda: old.waiting, "the stream to begin")
        assert router.reload(fleet.config(new)) == RELOADED
        assert router.states() == {old.url: "draining", new.url: "up"}
        assert text_of(chat(router)) == "new"
        old.later_gate.set()
        assert "".join(deltas(call.events())) == "one two"
    wait_for(lambda: router.states() == {new.url: "up"}, "it to leave the list")

    assert router.reload(fleet.config(old)) == RELOADED
    probes = new.probes
    time.sleep(2.5)
    assert new.probes == probes


def test_it_starts_with_every_worker_down_and_is_ready_once_a_pair_is_up(fleet):
    port = free_ports(2)
    roles = {port: "prefill", port + 1: "decode"}
    workers = [
        {"url": f"127.0.0.1:{at}", "engine": "sglang", "role": role} for at, role in roles.items()
    ]
    router = fleet.router(model={"workers": workers}, wait=False)
    fleet.worker("prefill", "--sim-instant", port=port)
    wait_for(lambda: "up" in router.states().values(), "prefill to be up")
    assert not router.is_ready()
    fleet.worker("decode", "--sim-instant", port=port + 1)
    wait_for(router.is_ready, "the pair to be up")
    assert text_of(chat(router))


def test_old_workers_serve_until_the_new_ones_are_up(fleet, mock):
    old, port = mock("both", says(b"old")), free_ports()
    router = fleet.router(old)
    new = {"url": f"http://127.0.0.1:{port}", "engine": "sglang", "role": "both"}
    for _ in range(2):
        assert router.reload(fleet.config(model={"workers": [new]})) == RELOADED
        assert text_of(chat(router)) == "old"
    fleet.worker("both", port=port)
    wait_for(lambda: router.states() == {new["url"]: "up"}, "the new one to take over")


def test_a_new_models_workers_get_none_of_the_old_ones_ids(fleet, mock, tmp_path):
    old, new, slow = (mock("both", says(b"ok")) for _ in range(3))
    slow.probe_seconds = 0.5
    (template := tmp_path / "chat.jinja").write_text("new {{ messages[0].content }}")
    router = fleet.router(old)
    with SteadyLoad(router.url, clients=2) as load:
        config = fleet.config(new, slow, model={"chat_template": str(template)})
        assert router.reload(config) == RELOADED
        wait_for(lambda: new.requests, "the new model to serve")
        load.wait_for_more()
    assert all(sent["input_ids"][:3] == list(b"new") for sent in new.requests)


def test_models_come_and_go_while_a_stream_of_the_old_one_goes_on(fleet, engine, mock):
    old, new = engine("vllm", "both"), mock("both", says(b"new"))
    router = fleet.router(old)
    old.later_gate.clear()
    with start_chat(router, stream=True, max_tokens=7) as call:
        wait_for(lambda: old.waiting, "the stream to begin")
        assert router.reload(fleet.config(new, model={"name": "next"})) == RELOADED
        assert [card["id"] for card in fetch_ok(router.url + "/v1/models")["data"]] == ["next"]
        assert fetch(chat_url(router), chat_body())[0] == 404
        assert text_of(chat(router, model="next")) == "new"
        old.later_gate.set()
        assert "".join(deltas(call.events())) == "one two"


def test_a_changed_chat_template_is_read_again(fleet, mock, tmp_path):
    worker, template = mock("both", says(b"ok")), tmp_path / "chat.jinja"
    template.write_text("old {{ messages[0].content }}")
    model = {"chat_template": str(template)}
    router = fleet.router(worker, model=model)
    chat(router)
    template.write_text("new {{ messages[0].content }}")
    assert router.reload(fleet.config(worker, model=model)) == RELOADED
    chat(router)
    assert [bytes(sent["input_ids"]) for sent in worker.requests] == [b"old Hello", b"new Hello"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: "models: [", "baton.yaml:1"),
        (lambda _: "", "baton.yaml"),
        (lambda config: config | {"timeout": "5s"}, "unknown key 'timeout'"),
        (lambda config: config | {"admin_key_file": "missing"}, "missing"),
        (
            lambda config: config | {"listen": "127.0.0.1:1"},
            "listen or admin_listen takes a restart",
        ),
        (lambda config: config | {"limits": {"body": "1MB"}}, "takes a restart"),
        (
            lambda config: (
                config
                | {"models": [*config["models"], config["models"][0] | {"name": "x", "path": "."}]}
            ),
            "tokenizer",
        ),
    ],
)
def test_a_broken_file_changes_nothing(fleet, mock, change, cause):
    old, new = mock("both", says(b"old")), mock("both", says(b"new"))
    router = fleet.router(old)
    outcome = router.reload(change(fleet.config(new)))
    assert outcome.startswith("the reload failed, and nothing has changed")
    assert cause in outcome
    assert router.states() == {old.url: "up"}
    assert text_of(chat(router)) == "old"
    assert router.metric("baton_reloads_total", "failed") == 1


def test_the_reload_command_waits_and_tells_the_outcome(fleet, mock):
    old, new = mock("both", says(b"old")), mock("both", says(b"new"))
    router = fleet.router(old)
    router.config_path.write_text(json.dumps(fleet.config(new, threads={"io": 7})))
    assert run_baton("reload", router.popen.pid).returncode == 1
    router.config_path.write_text(json.dumps(fleet.config(new)))
    assert run_baton("reload", router.popen.pid).returncode == 0
    assert text_of(chat(router)) == "new"


def test_keys_are_swapped_and_a_tenants_running_requests_still_count(fleet, mock, tenant):
    worker = mock("both", hangs)
    tenants = [tenant("a", concurrency=2)]
    router = fleet.router(worker, tenants=tenants)
    with Call(chat_url(router), chat_body(), key("a")):
        wait_for(lambda: worker.running, "the request to run")
        Path(tenants[0]["key_file"]).write_text("secret-of-b\n")
        tenants[0]["concurrency"] = 1
        assert router.reload(fleet.config(worker, tenants=tenants)) == RELOADED
        assert fetch(chat_url(router), chat_body(), key("a"))[0] == 401
        assert fetch(chat_url(router), chat_body(), key("b"))[0] == 429
        assert not worker.aborted


def test_a_workers_new_key_is_used_and_its_index_is_kept(fleet, engine, serve, tmp_path):
    worker, file = engine("vllm", "both"), tmp_path / "worker.key"
    worker.api_key, worker.settings["api_key_file"] = "old", str(file)
    file.write_text("old")
    router = serve(worker)
    chat(router, words(0, 1000))
    outlast_guesses()
    worker.api_key = "new"
    file.write_text("new")
    assert router.reload(fleet.config(worker)) == RELOADED
    predicted, reported = predicted_hit(router, words(0, 1000))
    assert predicted == reported > 900


def test_a_renewed_certificate_is_served_while_old_connections_go_on(
    monkeypatch, fleet, engine, certify
):
    tls, renewed = certify("old"), certify("new")
    monkeypatch.setenv("SSL_CERT_FILE", tls["certificate_file"])
    worker = engine("vllm", "both")
    router = fleet.router(worker, tls=tls)
    worker.later_gate.clear()
    with start_chat(router, stream=True, max_tokens=7) as call:
        wait_for(lambda: worker.waiting, "the stream to begin")
        shutil.copy(renewed["key_file"], tls["key_file"])
        assert "failed" in router.reload(json.loads(router.config_path.read_text()))
        shutil.copy(renewed["certificate_file"], tls["certificate_file"])
        assert router.reload(fleet.config(worker, tls=tls)) == RELOADED
        served = ssl.get_server_certificate(("127.0.0.1", int(router.url.rsplit(":")[-1])))
        assert served == Path(renewed["certificate_file"]).read_text()
        worker.later_gate.set()
        assert "".join(deltas(call.events())) == "one two"
