"""Records what passes between baton and a real engine, for tests/e2e/test_recorded_traffic.py.

PYTHONPATH=tests:tests/e2e BATON_VLLM_ENV=DIR build/venv/bin/python -m real_engines.record vllm
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import zmq

from client import cached_tokens, chat, outlast_guesses, words
from harness.fleet import Fleet
from harness.http import Call
from real_engines.real_fleet import ADAPTER, RealFleet, environment
from real_engines.sglang_server import STUB
from recording import FIXTURES, KEPT_HEADERS, ROUND_ROBIN, Backend, Handler, ask

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
BASICS = {"model": "m", "temperature": 0, "max_tokens": 4}
HELLO = BASICS | {"messages": [{"role": "user", "content": words("hello", 40)}]}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
SAMPLING = {"temperature": 0.7, "top_p": 0.9, "top_k": 5, "min_p": 0.1, "seed": 3, "min_tokens": 2}
SAMPLING |= {"frequency_penalty": 0.1, "presence_penalty": 0.2, "repetition_penalty": 1.1}
# Tokens mode cannot carry this field.
PASSED_ON = {"return_token_ids": True}

CASES = [
    (CHAT, HELLO),
    (CHAT, HELLO | STREAM),
    (CHAT, HELLO | SAMPLING | {"cache_salt": "a/b", "priority": 2, "logit_bias": {"97": 5}}),
    (CHAT, HELLO | {"logit_bias": {"257": 100}}),
    (CHAT, HELLO | {"logprobs": True, "top_logprobs": 2}),
    (COMPLETIONS, BASICS | {"prompt": [104, 105], "logprobs": 1}),
    (CHAT, HELLO | {"regex": "abSTOP", "stop": "STOP", "max_tokens": 6}),
    (CHAT, HELLO | {"response_format": {"type": "json_object"}}),
    (CHAT, HELLO | PASSED_ON),
    (COMPLETIONS, BASICS | {"prompt": "hi"} | PASSED_ON | STREAM),
]
ONE_WORKER_CASES = [(CHAT, HELLO | {"regex": "["} | STREAM), (CHAT, HELLO | {"model": ADAPTER})]


class Forwarder(Handler):
    def answer(self, body):
        tap = self.server
        headers = {name: self.headers[name] for name in KEPT_HEADERS if name in self.headers}
        with Call(tap.target.url + self.path, body, headers) as call:
            status, text = call.response.status, call.response.read().decode()
        if self.is_leg(body):
            tap.legs.append({"path": self.path, "headers": headers, "body": json.loads(body)})
            tap.legs[-1] |= {"status": status, "reply": text}
        elif self.path != "/abort_request":
            tap.facts[self.path] = {"status": status, "reply": text}
        return status, text


def tap(target, handler=Forwarder):
    backend = Backend(handler, target.engine, target.role, target.settings)
    backend.target, backend.legs, backend.facts = target, [], {}
    return backend


def trim(facts, folder):
    """Drops the bulk that baton does not read, and this machine's paths."""
    if "/metrics" in facts:
        lines = facts["/metrics"]["reply"].splitlines(keepends=True)
        facts["/metrics"]["reply"] = "".join(line for line in lines if "cache_config_info" in line)
    if "/server_info" in facts:
        info = json.loads(facts["/server_info"]["reply"])
        dropped = ["internal_states", "launch_command"]
        info = {key: value for key, value in info.items() if key not in dropped}
        facts["/server_info"]["reply"] = json.dumps(info, separators=(",", ":"))
    text = json.dumps(facts).replace(str(folder), "/models")
    return json.loads(text.replace(str(environment(sys.argv[1])), "/environment"))


def event_history(facts):
    """The payloads that each rank has published, as its replay socket gives them."""
    if "/kv_event_sources" in facts:
        sources = sorted(json.loads(facts["/kv_event_sources"]["reply"]).items())
        endpoints = [source["replay_endpoint"] for _, source in sources]
    else:
        events = json.loads(facts["/server_info"]["reply"])["kv_events"]
        first = events["replay_endpoint_port_base"]
        endpoints = [f"tcp://127.0.0.1:{first + rank}" for rank in range(events["dp_size"])]
    history = []
    for endpoint in endpoints:
        with zmq.Context() as context, context.socket(zmq.DEALER) as replay:
            replay.rcvtimeo = 20_000
            replay.connect(endpoint)
            replay.send_multipart([b"", bytes(8)])
            payloads = iter(lambda replay=replay: replay.recv_multipart()[-1], b"")
            history.append([payload.hex() for payload in payloads])
    return history


def record_cache(fleet, target, facts):
    """Fills the cache, and notes what the engine then says it holds of each prompt."""
    router = fleet.router(target, model=ROUND_ROBIN)
    bodies = [{"messages": words(f"cached{i}", 100), "max_tokens": 1} for i in range(3)]
    bodies[1]["cache_salt"] = "a"
    if target.has_adapter:
        bodies[2]["model"] = ADAPTER
    for body in bodies:
        chat(router, **body)
    outlast_guesses()
    events = event_history(facts)
    router = fleet.router(target)
    outlast_guesses()
    hits = [{"body": body, "hit": cached_tokens(chat(router, **body))} for body in bodies]
    return {"events": events, "hits": hits}


def record(real, targets, cases):
    with contextlib.ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(dir=real.folder))
        fleet = stack.enter_context(contextlib.closing(Fleet(folder, real.model)))
        taps = [stack.enter_context(tap(target)) for target in targets]
        router = fleet.router(*taps, model=ROUND_ROBIN)
        exchanges = [{"path": path, "body": body} | ask(router, path, body) for path, body in cases]
        workers = [
            {"role": t.role, "facts": trim(t.facts, real.folder), "legs": t.legs} for t in taps
        ]
        recording = {"workers": workers, "exchanges": exchanges}
        if len(targets) == 1:
            targets[0].has_adapter = targets[0] is real.both
            recording |= record_cache(fleet, targets[0], taps[0].facts)
        return recording


def main():
    engine = sys.argv[1]
    with tempfile.TemporaryDirectory() as folder, RealFleet(engine, Path(folder)) as real:
        recordings = {
            "both": record(real, [real.both], CASES + ONE_WORKER_CASES),
            "pair": record(real, [real.prefill, real.decode], CASES),
            "variant": record(real, [real.variant], CASES[:6]),
        }
    if engine == "sglang":
        programs = environment(engine) / "bin"
        # SGLang compiles its block hash on first use.
        variables = {"PYTHONPATH": STUB, "PATH": f"{programs}:{os.defpath}"}
        command = [programs / "python", STUB / "eagle_events.py"]
        output = subprocess.run(command, capture_output=True, check=True, env=variables)
        recordings["eagle"] = json.loads(output.stdout.splitlines()[-1])
    (FIXTURES / f"{engine}.json").write_text(json.dumps(recordings, indent=1) + "\n")


if __name__ == "__main__":
    main()
