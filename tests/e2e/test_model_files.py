"""Finding a model's files, with a local server in place of the Hub."""

import fcntl
import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import tiny_model
from client import chat, run_baton, tokenize, user
from harness.fleet import free_ports
from mock_worker import says

COMMIT = "c0ffee" * 6 + "abcd"
# Where the Hub's cache lies below each.
CACHE_VARIABLES = {
    "HF_HUB_CACHE": "",
    "HUGGINGFACE_HUB_CACHE": "",
    "HF_HOME": "hub",
    "XDG_CACHE_HOME": "huggingface/hub",
    "HOME": ".cache/huggingface/hub",
}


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
        for name in ["HF_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", *CACHE_VARIABLES]:
            monkeypatch.delenv(name, raising=False)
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
    (folder / "tokenizer.json.part.1").touch()
    fleet.model = "org/tiny"
    with (folder / "tokenizer.json.part.live").open("w") as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        fleet.router(mock("both", says([1])))
    assert [path.suffix for path in folder.glob("*.part.*")] == [".live"]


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
        ("chat_template.jinja", "", "chat_template.jinja is empty"),
        ("generation_config.json", '{"top_p": 7}', "generation_config.json: 'top_p' must be"),
    ],
)
def test_a_broken_file_stops_the_start_and_is_named(fleet, mock, name, content, cause):
    fleet.model = shutil.copytree(fleet.model, fleet.directory / "model")
    (fleet.model / name).write_text(content)
    assert cause in start_failure(fleet, mock("both", says([1])))


def prompt_of(model):
    return tokenize(model, [{"messages": [user("a")]}])[0]["text"]


def test_every_kind_of_file_is_fetched(hub, tmp_path):
    published = tmp_path / "hub/org/old/resolve/main"
    (published / "encoding").mkdir(parents=True)
    files = {"vocab.json": '{"a": 0}', "merges.txt": "", "encoding/encoding_dsv4.py": ""}
    files |= dict.fromkeys(["added_tokens.json", "params.json", "processor_config.json"], "{}")
    files["chat_template.json"] = '{"chat_template": "aa"}'
    for name, content in files.items():
        (published / name).write_text(content)
    assert prompt_of("org/old") == "aa"
    assert all((tmp_path / "cache/models/org/old/main" / name).exists() for name in files)


def fill_hub_cache(cache, source):
    """As huggingface_hub does. Returns the snapshot's folder."""
    repository = cache / "models--org--tiny"
    blobs = shutil.copytree(source, repository / "blobs")
    (blobs / "chat_template.jinja").write_text("cached")
    snapshot = repository / "snapshots" / COMMIT
    snapshot.mkdir(parents=True)
    for blob in blobs.iterdir():
        (snapshot / blob.name).symlink_to(f"../../blobs/{blob.name}")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    return snapshot


@pytest.fixture
def snapshot(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "theirs"))
    return fill_hub_cache(tmp_path / "theirs", tmp_path / "hub/org/tiny/resolve/main")


@pytest.mark.parametrize("variable", CACHE_VARIABLES)
def test_offline_the_hubs_cache_is_used(hub, tmp_path, text_model, monkeypatch, variable):
    names = list(CACHE_VARIABLES)
    for later in names[names.index(variable) :]:
        monkeypatch.setenv(later, str(tmp_path / later))
    fill_hub_cache(tmp_path / variable / CACHE_VARIABLES[variable], text_model)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert (prompt_of("org/tiny"), hub.asked) == ("cached", [])
    assert not (tmp_path / "cache").exists()


def test_offline_a_commit_needs_no_ref(fleet, hub, snapshot, mock, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "True")
    fleet.model = "org/tiny"
    assert fleet.router(mock("both", says([1])), model={"revision": COMMIT}).is_ready()
    assert hub.asked == []


def test_offline_with_no_home_and_nothing_cached_nothing_is_contacted(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "yes")
    result = run_baton("tokenize", "--model", "org/tiny")
    assert (result.returncode, "HF_HUB_OFFLINE is set" in result.stderr, hub.asked) == (2, True, [])


def test_only_what_the_hubs_cache_lacks_is_fetched_and_from_its_commit(hub, snapshot, tmp_path):
    (snapshot / "chat_template.jinja").unlink()
    known_absent = snapshot.parents[1] / ".no_exist" / COMMIT
    known_absent.mkdir(parents=True)
    (known_absent / "added_tokens.json").touch()
    published = tmp_path / "hub/org/tiny/resolve" / COMMIT
    published.mkdir()
    (published / "chat_template.jinja").write_text("of that commit")
    assert prompt_of("org/tiny") == "of that commit"
    assert not {"tokenizer.json", "config.json", "added_tokens.json"} & set(hub.asked)

    hub.asked.clear()
    shutil.rmtree(tmp_path / "theirs")
    assert (prompt_of("org/tiny"), hub.asked) == ("of that commit", [])


def test_the_hubs_cache_serves_when_the_hub_does_not(snapshot, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_ports()}")
    assert prompt_of("org/tiny") == "cached"


def test_weights_are_linked_and_fetched_once_the_link_breaks(fleet, hub, snapshot, llama, tmp_path):
    fleet.model = "org/tiny"
    fleet.worker("both", engine="llama")
    assert not any("safetensors" in name for name in hub.asked)
    assert (tmp_path / "cache/models/org/tiny/main/part-0.safetensors").is_symlink()
    shutil.rmtree(tmp_path / "theirs")
    fleet.worker("both", engine="llama")
    assert "part-0.safetensors" in hub.asked


@pytest.mark.parametrize("offline", ["0", "1"])
def test_our_own_cache_comes_first_and_is_left_as_it_is(
    hub, snapshot, tmp_path, monkeypatch, offline
):
    ours = tiny_model.write_text_files(tmp_path / "cache/models/org/tiny/main", template="ours")
    (ours / ".tokenizer-complete").touch()
    before = sorted(ours.iterdir())
    monkeypatch.setenv("HF_HUB_OFFLINE", offline)
    assert (prompt_of("org/tiny"), hub.asked, sorted(ours.iterdir())) == ("ours", [], before)
