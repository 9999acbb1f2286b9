"""Finding a model's files, with a local server in place of the Hub."""

import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import tiny_model
from client import chat, chat_body, chat_url
from harness.http import fetch, fetch_ok
from mock_worker import says


class HubHandler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.asked.append(self.path.rsplit("/", 1)[1])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    tiny_model.write_with_weights(tmp_path / "hub/org/tiny/resolve/main", "qwen3")
    handler = functools.partial(HubHandler, directory=tmp_path / "hub")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("BATON_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield server
        server.shutdown()


def start_failure(fleet, worker):
    with pytest.raises(RuntimeError, match="it ended with 2") as raised:
        fleet.router(worker)
    fleet.processes.pop()
    return str(raised.value)


def test_the_router_fetches_no_weights_and_then_starts_offline(fleet, hub, mock):
    fleet.model = "org/tiny"
    worker = mock("both", says(b"ok"))
    fleet.router(worker)
    assert "tokenizer.json" in hub.asked
    assert not any("safetensors" in name for name in hub.asked)
    hub.asked.clear()
    assert chat(fleet.router(worker))["usage"]["completion_tokens"] == 2
    assert hub.asked == []


def test_an_id_is_not_shadowed_by_a_folder_where_baton_was_started(fleet, hub, mock, monkeypatch):
    (fleet.directory / "cwd/org/tiny").mkdir(parents=True)
    monkeypatch.chdir(fleet.directory / "cwd")
    fleet.model = "org/tiny"
    assert fleet.router(mock("both", says([1]))).is_ready()


def test_what_a_killed_download_left_is_removed(fleet, hub, mock):
    folder = fleet.directory / "cache/models/org/tiny/main"
    folder.mkdir(parents=True)
    for process_id in (os.getpid(), 2**22 + 1):  # Linux has no ids that high.
        (folder / f"tokenizer.json.part.{process_id}").touch()
    fleet.model = "org/tiny"
    fleet.router(mock("both", says([1])))
    assert [path.suffix for path in folder.glob("*.part.*")] == [f".{os.getpid()}"]


def test_a_worker_fetches_every_shard(fleet, hub, llama):
    fleet.model = "org/tiny"
    fleet.worker("both", engine="llama")
    assert {"part-0.safetensors", "part-1.safetensors"} <= set(hub.asked)


def test_a_cache_that_cannot_be_written_is_named(fleet, hub, mock):
    (fleet.directory / "cache").touch()
    fleet.model = "org/tiny"
    assert "cannot write" in start_failure(fleet, mock("both", says([1])))


def test_an_unknown_id_is_named(fleet, hub, mock):
    fleet.model = "org/typo"
    assert "org/typo is no folder here" in start_failure(fleet, mock("both", says([1])))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer.json", "{", "tokenizer.json: invalid JSON"),
        ("chat_template.jinja", "a\n{% if %}", "chat_template.jinja: chat template: line 2"),
        ("generation_config.json", '{"top_p": 7}', "generation_config.json: 'top_p' must be"),
    ],
)
def test_a_broken_file_stops_the_start_and_is_named(fleet, mock, name, content, cause):
    fleet.model = shutil.copytree(fleet.model, fleet.directory / "model")
    (fleet.model / name).write_text(content)
    assert cause in start_failure(fleet, mock("both", says([1])))


def test_a_model_without_a_template_serves_only_completions(fleet, mock):
    fleet.model = shutil.copytree(fleet.model, fleet.directory / "model")
    (fleet.model / "tokenizer_config.json").write_text("{}")
    router = fleet.router(mock("both", says(b"ok")))
    status, reply = fetch(chat_url(router), chat_body())
    assert (status, "no chat template" in reply["error"]["message"]) == (400, True)
    reply = fetch_ok(router.url + "/v1/completions", {"model": "m", "prompt": "a"})
    assert reply["choices"][0]["text"] == "ok"
