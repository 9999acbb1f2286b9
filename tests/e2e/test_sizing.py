"""The daemon records its traffic, and works out how many workers that needs."""

import json
import shutil
import stat
import time

import pytest

from client import cached_tokens, chat, chat_body, chat_url, key, run_baton, words
from harness.fleet import wait_for
from harness.http import Call, fetch, fetch_ok

ONE_PAIR = ["--prefill", 1, "--decode", 1]


def replay(folder, *flags):
    result = run_baton("replay", folder, "--json", "--policy", "predictive", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def wait_until_written(router, count):
    name = "baton_recorded_requests_total"
    wait_for(lambda: router.metric(name, "written") == count, "the requests to be written")


def test_a_recording_holds_no_text_and_replays_with_its_hit_rate(fleet, tenant, tmp_path):
    workers = [fleet.worker(role, "--sim-instant") for role in ["prefill", "decode"]]
    router = fleet.router(*workers, record={"folder": "traffic"}, tenants=[tenant("searcher")])
    assert fetch(chat_url(router), chat_body(words(0, 9000)), key("searcher"))[0] == 400
    usages = []
    for turn in range(1, 5):
        for topic in range(3):
            body = chat_body(words(topic, 1600)[: 400 * turn])
            usages.append(fetch_ok(chat_url(router), body, key("searcher"))["usage"])
        time.sleep(0.1)  # A replay's prefills take time, which these workers' do not.
    wait_until_written(router, 12)
    router.kill()

    [file] = (tmp_path / "traffic").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert not any(text in file.read_text() for text in ["searcher", "secret", words(0, 12)])
    report = replay(tmp_path / "traffic", *ONE_PAIR, "--prefill-rate", 1e7)
    hits = sum(cached_tokens({"usage": usage}) for usage in usages)
    assert report["requests"] == 12
    assert report["hit_rate"] == pytest.approx(
        hits / sum(usage["prompt_tokens"] for usage in usages), abs=0.02
    )
    assert report["hit_rate"] > 0.5


def test_a_reload_starts_and_stops_recording_and_a_bad_folder_changes_nothing(fleet, tmp_path):
    worker = fleet.worker("both", "--sim-instant")
    router = fleet.router(worker)
    (tmp_path / "file").touch()
    recording = fleet.config(worker, record={"folder": "traffic"})
    for config in [recording, recording, fleet.config(worker, record={"folder": "file/traffic"})]:
        outcome = router.reload(config)
        chat(router, n=2)
    assert "the reload failed" in outcome
    assert "file/traffic" in outcome
    wait_until_written(router, 6)
    assert router.reload(fleet.config(worker)) == "reloaded the config"
    chat(router)
    assert router.stop() is None
    assert replay(tmp_path / "traffic", *ONE_PAIR)["requests"] == 6


def test_recording_goes_on_after_its_folder_was_deleted(fleet, tmp_path):
    router = fleet.router(fleet.worker("both", "--sim-instant"), record={"folder": "traffic"})
    chat(router)
    wait_until_written(router, 1)
    shutil.rmtree(tmp_path / "traffic")
    chat(router)
    wait_until_written(router, 2)
    assert replay(tmp_path / "traffic", *ONE_PAIR)["requests"] == 1


def test_checking_a_config_records_nothing(fleet, tmp_path):
    config = fleet.config(fleet.worker("both", "--sim-instant"), record={"folder": "traffic"})
    config["models"][0]["targets"] = {"first_token": "1s"}
    (tmp_path / "config").write_text(json.dumps(config))
    assert run_baton("check", "--config", tmp_path / "config").returncode == 0
    assert not (tmp_path / "traffic").exists()


def test_an_overloaded_role_is_told_to_grow_and_the_other_is_not(fleet):
    """Prompts arrive at 1.5 times the rate at which the one prefill worker computes them."""
    prefill = fleet.worker("prefill", "--sim-prefill-rate", 4000)
    decode = fleet.worker("decode", "--sim-decode-step", 0.005)
    model = {"targets": {"first_token": "1s"}, "routing": {"prefill_on_decode": False}}
    router = fleet.router(prefill, decode, model=model)

    def desired():
        return [router.metric("baton_desired_workers", role) for role in ["prefill", "decode"]]

    wait_for(lambda: router.ask_admin("/sizing")["models"][0]["desired"], "the first advice")
    assert desired() == [1, 1]
    calls, start = [], time.monotonic()
    while len(calls) < 900 and (len(calls) % 10 or desired()[0] == 1):
        calls.append(Call(chat_url(router), chat_body(words(len(calls), 600), max_tokens=5)))
        time.sleep(max(0, start + 0.1 * len(calls) - time.monotonic()))
    [advice] = router.ask_admin("/sizing")["models"]
    for call in calls:
        call.close()
    assert 2 <= advice["desired"]["prefill"] <= 4
    assert (advice["basis"], advice["desired"]["decode"]) == ("replay", 1)
    # Only requests that have ended are replayed, so the present fleet may pass in the replay.
    assert advice["observed"]["within_targets"] < advice["at_desired"]["within_targets"]

    assert router.reload(fleet.config(prefill, decode, model=model)) == "reloaded the config"
    assert desired()[0] >= 2
    assert router.reload(fleet.config(prefill, decode)) == "reloaded the config"
    assert router.ask_admin("/sizing") == {"models": []}


def test_the_worker_that_alone_holds_a_prompt_has_the_most_to_lose(fleet):
    router = fleet.router(*[fleet.worker("both", "--sim-instant") for _ in range(2)])
    chat(router, words(0, 2000))

    def losses():
        return {w["ranks"][0]["routed"]: w["cache_loss_tokens"] for w in router.workers()}

    wait_for(lambda: losses()[1] > 1800, "the prompt to be in the index")
    assert losses()[0] == 0
    assert router.metric("baton_cache_loss_tokens") > 1800
