"""Plays back the traffic of the official vLLM and SGLang packages.

baton must send the requests that they accepted, and make the same of their replies and events.
real_engines/record.py records it anew.
"""

import contextlib
import json
import re

import pytest
import zmq

from client import chat, outlast_guesses, predicted_hit
from harness.fleet import free_ports, wait_for
from harness.http import fetch_ok
from mock_worker import says
from recording import FIXTURES, KEPT_HEADERS, ROUND_ROBIN, Backend, Handler, ask

ENGINES = ["sglang", "vllm"]
RANDOM_FIELDS = ["rid", "request_id", "bootstrap_room"]
ANSWER_TO_AN_ABORT = re.compile('"finish_reason":"abort"|Aborted by AbortReq')
ONE_TOKEN = {
    "sglang": {
        "output_ids": [1],
        "meta_info": {"completion_tokens": 1, "finish_reason": {"type": "length"}},
    },
    "vllm": {"choices": [{"token_ids": [1], "finish_reason": "length"}]},
}


def load(engine):
    return json.loads((FIXTURES / f"{engine}.json").read_text())


def comparable(path, headers, body):
    fields = {key: value for key, value in body.items() if key not in RANDOM_FIELDS}
    if "transfer_id" in (params := fields.get("kv_transfer_params", {})):
        fields["kv_transfer_params"] = params | {"transfer_id": "random"}
    return path, headers, fields


class Player(Handler):
    def answer(self, body):
        worker = self.server
        recorded = worker.facts.get(self.path, {"status": 200, "reply": ""})
        if self.is_leg(body):
            headers = {name: self.headers[name] for name in KEPT_HEADERS if name in self.headers}
            worker.received.append(comparable(self.path, headers, json.loads(body)))
            recorded = worker.legs.pop(0) if worker.legs else {"status": 400, "reply": ""}
            # Sent before baton's abort, this answer to it would race the failure that caused it.
            if ANSWER_TO_AN_ABORT.search(recorded["reply"]):
                wait_for(lambda: json.loads(body)["rid"] in worker.aborted, "baton's abort")
        elif self.path == "/abort_request":
            worker.aborted.add(json.loads(body)["rid"])
        return recorded["status"], recorded["reply"]


class Stage(contextlib.ExitStack):
    def publishers(self, ranks):
        """Sockets on ports in a row, and the settings that lead baton to them alone."""
        context = self.enter_context(zmq.Context())
        first = free_ports(2 * ranks)
        sockets = [self.enter_context(context.socket(zmq.XPUB)) for _ in range(ranks)]
        for rank, socket in enumerate(sockets):
            socket.bind(f"tcp://127.0.0.1:{first + rank}")
        # A replay gets no answer there, and the live events are read 2 s later.
        ports = {"kv_events": first, "kv_replay": first + ranks}
        return sockets, {key: f"tcp://127.0.0.1:{port}" for key, port in ports.items()}

    def player(self, engine, recorded, folder):
        sockets, settings = self.publishers(2)
        if key := recorded["legs"][0]["headers"].get("Authorization"):
            (folder / "key").write_text(key.removeprefix("Bearer "))
            settings["api_key_file"] = "key"
        worker = self.enter_context(Backend(Player, engine, recorded["role"], settings))
        worker.facts, worker.legs, worker.received = recorded["facts"], list(recorded["legs"]), []
        worker.sockets, worker.aborted = sockets, set()
        return worker


@pytest.fixture
def stage():
    with Stage() as stage:
        yield stage


def publish(socket, payloads):
    assert socket.poll(20_000)
    for sequence, payload in enumerate(payloads):
        socket.send_multipart([b"", sequence.to_bytes(8, "big"), bytes.fromhex(payload)])


@pytest.mark.parametrize("shape", ["both", "pair", "variant"])
@pytest.mark.parametrize("engine", ENGINES)
def test_requests_and_replies_are_as_they_were_with_the_real_engine(fleet, stage, engine, shape):
    recording = load(engine)[shape]
    workers = [stage.player(engine, each, fleet.directory) for each in recording["workers"]]
    router = fleet.router(*workers, model=ROUND_ROBIN)
    for exchange in recording["exchanges"]:
        answer = ask(router, exchange["path"], exchange["body"])
        assert answer == {key: exchange[key] for key in answer}
        # A leg can outlive the client's answer, and the next must not overtake it.
        fleet.wait_until_idle()
    for worker, recorded in zip(workers, recording["workers"], strict=True):
        legs = [comparable(leg["path"], leg["headers"], leg["body"]) for leg in recorded["legs"]]
        assert worker.received == legs


@pytest.mark.parametrize("shape", ["both", "variant"])
@pytest.mark.parametrize("engine", ENGINES)
def test_the_real_engines_events_predict_the_hits_that_it_reported(fleet, stage, engine, shape):
    recording = load(engine)[shape]
    worker = stage.player(engine, recording["workers"][0], fleet.directory)
    router = fleet.router(worker)
    for socket, payloads in zip(worker.sockets, recording["events"], strict=False):
        publish(socket, payloads)

    worker.legs = [{"status": 200, "reply": f"data: {json.dumps(ONE_TOKEN[engine])}\n\n"}] * 99
    chat(router)
    outlast_guesses()

    for case in recording["hits"]:
        assert predicted_hit(router, **case["body"])[0] == case["hit"] // 16 * 16 > 0
        assert predicted_hit(router, **case["body"] | {"cache_salt": "another"})[0] == 0


@pytest.mark.parametrize("page_size", [1, 16])
def test_eagles_pairs_from_sglangs_own_cache_give_hits(fleet, stage, mock, page_size):
    worker = mock("both", says([1]), page_size=page_size)
    (socket,), worker.settings = stage.publishers(1)
    del worker.settings["kv_replay"]
    router = fleet.router(worker)
    publish(socket, load("sglang")["eagle"][str(page_size)])
    wait_for(lambda: router.ranks("both")[0]["indexed_blocks"] == 4, "the events")
    fetch_ok(router.url + "/v1/completions", {"model": "m", "prompt": list(range(1, 100))})
    fleet.wait_until_idle()
    assert router.metric("baton_predicted_cached_tokens_total") == 64
