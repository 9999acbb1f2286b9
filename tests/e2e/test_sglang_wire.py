"""What the router sends to SGLang, and how it takes what comes back. The workers are mocks."""

import json
import time

import pytest

from client import cached_tokens, chat, chat_body, chat_url, deltas, start_chat, text_of, words
from harness.fleet import wait_for
from harness.http import fetch
from mock_worker import hangs, refuses, says
from tiny_model import CONTEXT, IM_END, IM_START


def test_both_legs_carry_the_same_prompt_and_room_and_their_own_ranks(fleet, mock):
    prefill = mock("prefill", says([1]), dp_size=4, disaggregation_bootstrap_port=9123)
    decode = mock("decode", says(b"ok"))
    router = fleet.router(prefill, decode, model={"routing": {"policy": "round_robin"}})
    for _ in range(4):
        chat(router, "Hi", cache_salt="s", max_tokens=None, bootstrap_room=7, routed_dp_rank=3)

    ids = [IM_START, *b"user\nHi", IM_END, *b"\n", IM_START, *b"assistant\n"]
    assert [request["routed_dp_rank"] for request in prefill.requests] == [0, 1, 2, 3]
    for first, second in zip(prefill.requests, decode.requests, strict=True):
        rank = first.pop("routed_dp_rank")
        assert first.pop("rid") != second.pop("rid")
        assert first == second
        assert first["disagg_prefill_dp_rank"] == first["bootstrap_room"] % 4 == rank
        assert (first["bootstrap_host"], first["bootstrap_port"]) == ("127.0.0.1", 9123)
        assert (first["input_ids"], first["cache_salt"]) == (ids, "s")
        assert first["sampling_params"]["max_new_tokens"] == CONTEXT - len(ids)
    assert len({request["bootstrap_room"] for request in prefill.requests}) == 4


def test_the_models_sampling_defaults_apply_unless_the_client_overrides_them(fleet, mock, tmp_path):
    for path in fleet.model.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    defaults = {"temperature": 0.6, "top_k": 20, "eos_token_id": [5, IM_END]}
    (tmp_path / "generation_config.json").write_text(json.dumps(defaults))
    fleet.model = tmp_path
    worker = mock("both", says([1]))
    chat(fleet.router(worker), temperature=None, top_k=3)
    sent = worker.requests[0]["sampling_params"]
    assert (sent["temperature"], sent["top_k"], sent["stop_token_ids"]) == (0.6, 3, [5, IM_END])


def test_connections_to_a_worker_are_kept_alive(fleet, mock):
    worker = mock("both", says(b"ok"))
    router = fleet.router(worker, threads={"io": 1})
    for _ in range(5):
        chat(router)
        fleet.wait_until_idle()
    assert len(set(worker.client_ports)) == 1


def test_cached_tokens_are_prefills_figure(fleet, mock):
    def slow_prefill(leg):
        time.sleep(0.1)
        says([1], cached=16)(leg)

    router = fleet.router(mock("prefill", slow_prefill), mock("decode", says(b"ok!", cached=200)))
    assert cached_tokens(chat(router, words(0, 200))) == 16


@pytest.mark.parametrize("stop", [None, "ZZZ"])
@pytest.mark.parametrize("step", [1, 10_000])
def test_deltas_are_whole_characters_however_the_frames_are_cut(fleet, mock, stop, step):
    text = "한국어 🙂🙂 Z é"

    def script(leg):
        leg.begin()
        data = b"".join(leg.frame([byte]) for byte in text.encode())
        for at in range(0, len(data), step):
            leg.write(data[at : at + step])
        leg.end()

    with start_chat(
        fleet.router(mock("both", script)), stream=True, stop=stop, max_tokens=50
    ) as call:
        assert "".join(deltas(call.events())) == text


def test_a_stop_string_split_over_tokens_is_hidden_and_aborts_the_worker(fleet, mock):
    def script(leg):
        leg.begin()
        for piece in (b"one E", b"ND", b"!more"):
            leg.write(leg.frame(piece))
        leg.run_until_aborted()

    worker = mock("both", script)
    reply = chat(fleet.router(worker), stop="END!")
    assert (text_of(reply), reply["usage"]["completion_tokens"]) == ("one ", len("one END!"))
    wait_for(lambda: worker.aborted, "the abort")


def fails_in_the_stream(leg):
    leg.begin()
    leg.end(finish="abort", status_code=500, message="the cause")


@pytest.mark.parametrize(("script", "status"), [(refuses, 400), (fails_in_the_stream, 502)])
@pytest.mark.parametrize("failing", ["prefill", "decode"])
def test_when_one_leg_fails_the_other_is_aborted(fleet, mock, script, status, failing):
    def late_and_hanging(leg):
        time.sleep(0.1)  # The first abort overtakes it.
        hangs(leg)

    other = mock("decode" if failing == "prefill" else "prefill", late_and_hanging)
    router = fleet.router(mock(failing, script), other)
    answer, reply = fetch(chat_url(router), chat_body(stream=True))
    assert answer == status
    assert reply["error"]["message"].startswith(f"the {failing} worker")
    assert reply["error"]["message"].endswith("the cause")
    wait_for(lambda: other.aborted, "the abort")


def test_a_stream_that_ends_without_a_finish_reason_is_an_error_after_its_text(fleet, mock):
    def script(leg):
        leg.begin()
        leg.write(leg.frame(b"half"))
        leg.write(b"")

    router = fleet.router(mock("both", script))
    with start_chat(router, stream=True) as call:
        events = list(call.events())
    assert deltas(events) == ["half"]
    assert "without a finish reason" in events[-1]["error"]["message"]
    wait_for(router.is_idle, "the request to be counted")
    assert router.metric("baton_requests_total", 'outcome="upstream"') == 1


@pytest.mark.parametrize(("data", "status"), [(b": silence\n\n", 504), (b"data: {\n\n", 502)])
def test_a_leg_that_times_out_or_talks_nonsense_is_aborted_while_it_is_open(
    fleet, mock, data, status
):
    def script(leg):
        leg.begin()
        leg.write(data)
        leg.run_until_aborted()

    worker = mock("both", script)
    router = fleet.router(worker, timeouts={"first_token": "1s"})
    assert fetch(chat_url(router), chat_body())[0] == status
    wait_for(lambda: worker.aborted, "the abort")


def test_text_that_comes_in_one_read_with_a_failure_is_not_lost(fleet, mock):
    def script(leg):
        leg.begin()
        leg.write(leg.frame(b"abc") + leg.frame([], {"type": "abort", "status_code": 500}))
        leg.write(b"")

    with start_chat(fleet.router(mock("both", script)), stream=True) as call:
        events = list(call.events())
    assert (deltas(events), list(events[-1])) == (["abc"], ["error"])


def test_constraints_priority_and_an_adapter_reach_sglang_in_its_own_words(fleet, mock):
    flags = {"enable_priority_scheduling": True, "schedule_low_priority_values_first": True}
    worker = mock("both", says([1]), **flags)
    worker.models["data"].append({"id": "sql", "parent": "served"})
    router = fleet.router(worker)
    chat(router, model="sql", priority=3, structured_outputs={"json": {"z": 1, "a": 2}})
    (sent,) = worker.requests
    assert sent["sampling_params"]["json_schema"] == '{"z":1,"a":2}'
    assert (sent["priority"], sent["lora_path"]) == (-3, "sql")
    assert sent["cache_salt"] == sent["extra_key"] != ""


def test_an_abort_is_sent_with_the_admin_key(fleet, mock, tmp_path):
    worker = mock("both", hangs)
    for name in ["api", "admin"]:
        (tmp_path / name).write_text(f"the-{name}-key\n")
        worker.settings[f"{name}_key_file"] = name
    with start_chat(fleet.router(worker)):
        wait_for(lambda: worker.running, "the request")
    wait_for(lambda: len(worker.heads) > 1, "the abort")
    keys = [head["Authorization"] for _, head in worker.heads[:2]]
    assert keys == ["Bearer the-api-key", "Bearer the-admin-key"]


def test_passthrough_hides_a_clean_finish_when_prefill_reports_a_failure(fleet, mock):
    def event(content):
        return b"data: %s\n\n" % json.dumps(content).encode()

    def finishes(leg):
        leg.begin()
        choice = {"delta": {"content": "junk"}, "finish_reason": "stop"}
        leg.write(event({"choices": [choice]}) + b"data: [DONE]\n\n")
        leg.write(b"")

    def fails_late(leg):
        leg.begin()
        time.sleep(0.1)
        leg.write(event({"error": {"message": "Prefill transfer failed", "code": 500}}))
        leg.write(b"")

    workers = mock("prefill", fails_late), mock("decode", finishes)
    router = fleet.router(*workers, model={"mode": "passthrough"})
    status, reply = fetch(chat_url(router), chat_body(stream=True))
    assert (status, "Prefill transfer failed" in reply["error"]["message"]) == (502, True)
