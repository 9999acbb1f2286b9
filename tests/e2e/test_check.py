"""`baton check`, and serving with no file."""

import json
import re

import pytest

import tiny_model
from client import chat, run_baton, text_of
from harness.fleet import BUILD, free_ports, wait_for
from mock_engine import render
from mock_worker import refuses, says

THRIFTY = ["--sim-instant", "--incremental-streaming-output"]


@pytest.fixture
def check(fleet):
    def run(*workers, flags=(), **settings):
        path = fleet.next_path("check.yaml")
        path.write_text(json.dumps(fleet.config(*workers, **settings)))
        return run_baton("check", "--config", path, *flags)

    return run


def row(result, worker):
    """A worker's cells in the table, by their headings."""
    lines = [re.split(r"  +", line.strip()) for line in result.stdout.splitlines()]
    headings = next(line for line in lines if line[0] == "WORKER")
    return dict(zip(headings, next(line for line in lines if line[0] == worker.url), strict=False))


def outcome(result, prefill, decode):
    return re.search(rf"^  {prefill.url} > {decode.url}  +(.*)", result.stdout, re.MULTILINE)[1]


def test_a_sound_fleet_passes_with_a_real_handoff_for_each_pair(fleet, check):
    prefills = [fleet.worker("prefill", *THRIFTY, "--ranks", ranks) for ranks in [2, 1]]
    decodes = [fleet.worker("decode", *THRIFTY) for _ in range(2)]
    result = check(*prefills, *decodes, flags=["--strict"])
    assert result.returncode == 0, result.stdout + result.stderr
    cells = row(result, prefills[0])
    assert cells.pop("ENGINE").startswith("sglang ")
    assert cells == {
        "WORKER": prefills[0].url,
        "ROLE": "prefill",
        "UP": "yes",
        "RANKS": "2",
        "BLOCK": "16",
        "LONGEST PROMPT": "4089",
        "EVENTS": "flowing",
        "PREFIX CACHE": "on",
        "IDS": "-",
        "SALT": "honoured",
    }
    assert {outcome(result, p, d) for p in prefills for d in decodes} == {"handed over"}
    assert result.stdout.endswith("It would serve.\n")


@pytest.mark.parametrize("kind", ["vllm", "trtllm"])
def test_the_other_engines_are_checked_too(engine, check, kind):
    prefill, decode = engine(kind, "prefill"), engine(kind, "decode")
    result = check(prefill, decode)
    assert result.returncode == 0, result.stdout + result.stderr
    cells = row(result, prefill)
    assert [cells["PREFIX CACHE"], cells["SALT"]] == ["on", "honoured"]
    if kind == "vllm":
        assert cells["EVENTS"] == "flowing"
    else:
        assert prefill.events, "they must be left for the service"
    assert outcome(result, prefill, decode) == "handed over"


def test_costly_settings_are_named_and_fail_only_a_strict_check(fleet, check):
    worker = fleet.worker("both", "--sim-instant", "--no-prefix-cache")
    result = check(worker)
    assert result.returncode == 0
    assert row(result, worker)["PREFIX CACHE"] == "OFF"
    assert "start it with --incremental-streaming-output" in result.stdout
    assert check(worker, flags=["--strict"]).returncode == 1


def test_our_ids_are_compared_with_the_engines_own(engine, check):
    same = engine("vllm", "both")
    other = engine("vllm", "both", render=lambda messages: [*render(messages)[:5], 7, 7])
    result = check(same, other)
    assert [row(result, worker)["IDS"] for worker in [same, other]] == ["equal", "DIFFER"]
    assert f"{other.url}: its ids for a chat differ from ours at token 5" in result.stdout


def test_trtllms_ids_are_compared_on_its_own_route(engine, check):
    same = engine("trtllm", "both", encode=str.encode)
    other = engine("trtllm", "both", encode=lambda text: [tiny_model.IM_START, *text.encode()])
    result = check(same, other)
    assert [row(result, worker)["IDS"] for worker in [same, other]] == ["equal", "DIFFER"]


def test_events_of_another_block_size_are_found(engine, check):
    worker = engine("vllm", "both")
    publish = worker.publish

    def publish_long_blocks(rank, scope, parent, hashes, tokens):
        count = len(hashes) // 2
        publish(rank, scope, parent, hashes[:count], tokens[: 32 * count])

    worker.publish = publish_long_blocks
    assert row(check(worker), worker)["EVENTS"] == "MISFIT"


def test_every_ranks_events_are_checked(engine, check):
    worker = engine("vllm", "both", ranks=2, event_hosts=["127.0.0.1", "127.0.0.2"])
    result = check(worker)
    assert row(result, worker)["EVENTS"] == "PARTIAL"
    assert "no KV events arrive from rank 1;" in result.stdout
    worker.settings["rank_hosts"] = worker.event_hosts
    assert row(check(worker), worker)["EVENTS"] == "flowing"


def test_a_decode_worker_that_pins_each_replys_cache_is_found(engine, check):
    prefill, sound = engine("vllm", "prefill"), engine("vllm", "decode")
    pinning = engine("vllm", "decode", connector="bidirectional")
    result = check(prefill, sound, pinning)
    assert re.findall(r"(\S+): it pins each reply's cache", result.stdout) == [pinning.url]


def worker_of(fleet, model):
    ours, fleet.model = fleet.model, model
    worker = fleet.worker("both", *THRIFTY)
    fleet.model = ours
    return worker


def shift_vocabulary(folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    tokenizer["model"]["vocab"] = {text: (id + 1) % 256 for text, id in vocabulary.items()}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").unlink()
    return folder


@pytest.mark.parametrize("kind", ["type", "vocabulary", "vllm", "trtllm"])
def test_a_worker_that_runs_another_model_is_kept_out_with_the_cause(
    fleet, engine, check, tmp_path, kind
):
    fleet.model = tiny_model.write_text_files(tmp_path / "ours", model_type="qwen3")
    cause = "its ids for a sample text spell something else"
    if kind == "type":
        wrong = worker_of(fleet, tiny_model.write_harmony_model(tmp_path / "theirs"))
        cause = "its model type is gpt_oss, and the model's config.json says qwen3"
    elif kind == "vocabulary":
        wrong = worker_of(fleet, shift_vocabulary(tiny_model.write_text_files(tmp_path / "theirs")))
    else:
        wrong = engine(kind, "both", encode=lambda text: [byte + 1 for byte in text.encode()])
    right = fleet.worker("both", *THRIFTY)

    router = fleet.router(right, wrong, wait=False)
    router.wait_for_line(f"it runs another model than 'm': {cause}", seconds=20)
    wait_for(lambda: router.states() == {right.url: "up", wrong.url: "down"}, "the states")
    wait_for(lambda: cause in router.workers()[1]["down_because"], "the cause")
    result = check(right, wrong, flags=["--strict"])
    assert (result.returncode, row(result, wrong)["UP"], cause in result.stdout) == (1, "no", True)

    wrong.settings["verify_model"] = False
    assert fleet.router(wrong).is_ready()


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "qwen3_vl", "vocab_size": 512, "quantization_config": {"bits": 4}},
        {"model_type": "qwen3"},
        {},
    ],
    ids=["padded and quantized", "the language model alone", "no type"],
)
def test_another_copy_of_the_model_is_let_in(fleet, tmp_path, config):
    inner = {"model_type": "qwen3", "vocab_size": 258, "max_position_embeddings": 4096}
    wrapper = {
        "model_type": "qwen3_vl" if "vocab_size" in config else "llava",
        "text_config": inner,
    }
    fleet.model = tiny_model.write_text_files(tmp_path / "ours", **wrapper)
    worker = worker_of(fleet, tiny_model.write_text_files(tmp_path / "copy", **config))
    assert fleet.router(worker).is_ready()


def test_a_worker_that_ignores_the_salt_or_publishes_nothing_is_found(engine, check):
    sharing, silent = engine("vllm", "both"), engine("vllm", "both", publish=lambda *_: None)
    compute = sharing.compute
    sharing.compute = lambda rank, _, ids: compute(rank, (None, None), ids)
    result = check(sharing, silent)
    assert row(result, sharing)["SALT"] == "IGNORED"
    assert row(result, silent)["EVENTS"] == "SILENT"
    assert "--kv-events-config" in result.stdout


@pytest.mark.parametrize(
    ("prefill_traits", "decode_traits", "expected", "advice", "status"),
    [
        ({}, {"transfer_fails": True}, "FAILED", "decode can reach prefill", 1),
        ({}, {"block_size": 32}, "never paired", "start both with the same", 1),
        ({"has_connector": False}, {}, "RECOMPUTED", "--kv-transfer-config", 0),
    ],
)
def test_a_pair_that_hands_nothing_over_is_found(
    engine, check, prefill_traits, decode_traits, expected, advice, status
):
    prefill = engine("vllm", "prefill", **prefill_traits)
    decode = engine("vllm", "decode", **decode_traits)
    result = check(prefill, decode)
    assert (outcome(result, prefill, decode), result.returncode) == (expected, status)
    assert advice in result.stdout


def test_a_worker_that_is_down_or_refuses_is_named_with_the_cause(mock, check):
    absent, refusing = mock("both", refuses), mock("both", refuses)
    absent.url = f"http://127.0.0.1:{free_ports()}"
    result = check(absent, refusing)
    assert result.returncode == 1
    assert row(result, absent)["UP"] == "no"
    assert "Connection refused" in result.stdout
    assert "the cause" in result.stdout


def test_an_offline_check_reads_the_models_files_and_contacts_nothing(mock, check, tmp_path):
    worker = mock("both", refuses)
    assert check(worker, flags=["--offline"]).stdout.endswith("The config is valid.\n")
    broken = check(worker, flags=["--offline"], model={"path": str(tmp_path)})
    assert broken.returncode == 2
    assert "tokenizer" in broken.stderr
    assert worker.probes == 0


def serve_by_flags(fleet, *flags):
    ports = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
    model = ["--model", fleet.model, "--name", "m"]
    return fleet.start_router(BUILD / "baton", "serve", *ports, *model, *flags)


@pytest.mark.parametrize("kind", ["sglang", "vllm", "trtllm"])
def test_one_line_serves_and_finds_out_the_engine(fleet, engine, kind):
    prefill, decode = (
        fleet.worker(role, "--sim-instant") if kind == "sglang" else engine(kind, role)
        for role in ["prefill", "decode"]
    )
    bare = decode.url.removeprefix("http://")
    router = serve_by_flags(fleet, "--prefill", prefill.url + "/", "--decode", bare)
    router.wait_until_it_listens()
    assert {worker["engine"] for worker in router.workers()} == {kind}
    assert text_of(chat(router))


def test_one_line_waits_for_a_worker_that_starts_later(fleet):
    port = free_ports()
    router = serve_by_flags(fleet, "--worker", f"127.0.0.1:{port}")
    router.wait_for_line("waiting until a worker answers")
    fleet.worker("both", "--sim-instant", port=port)
    router.wait_until_it_listens()
    assert text_of(chat(router))


def test_wrong_flags_name_the_cause(fleet, mock):
    unknown = mock("both", says(b"ok"))
    unknown.info = {}
    for flags, cause in [
        ([], "give --config FILE, or --model"),
        (["--prefill", unknown.url], "add the other"),
        (["--prefill", unknown.url, 8998], "bootstrap port is read"),
        (["--worker", unknown.url], "give --engine"),
        (["--worker", unknown.url, "--config", "baton.yaml"], "excludes"),
    ]:
        result = run_baton("serve", "--model", fleet.model, *flags)
        assert result.returncode == 2
        assert cause in result.stderr
