"""A real model calls a tool through baton. `transformers` runs it, behind the mock of SGLang."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from client import user
from harness.fleet import Fleet
from mock_worker import MockWorker
from protocols import ASKERS, call, calling, result
from real_engines.real_fleet import environment

MODEL = "ibm-granite/granite-4.0-350m"


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    if not environment("sglang"):
        pytest.skip("BATON_SGLANG_ENV names no environment")
    script = Path(__file__).with_name("transformers_model.py")
    command = [environment("sglang") / "bin/python", script, MODEL]
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        model = stack.enter_context(subprocess.Popen(command, **pipes))
        folder = model.stdout.readline().strip()

        def generate(leg):
            print(json.dumps(leg.body["input_ids"]), file=model.stdin, flush=True)
            leg.begin()
            leg.end(json.loads(model.stdout.readline()), "stop")

        worker = stack.enter_context(MockWorker("both", generate))
        fleet = stack.enter_context(
            contextlib.closing(Fleet(tmp_path_factory.mktemp("fleet"), folder))
        )
        yield fleet.router(worker)


@pytest.mark.parametrize("ask", ASKERS)
def test_a_tool_loop(router, ask):
    history = [user("Use the lookup tool to look up the word samovar, and tell me what it means.")]
    _, _, [(name, arguments)] = ask(router, history, stream=True)
    assert (name, arguments["word"]) == ("lookup", "samovar")
    history += [calling(call("call_1", **arguments)), result("call_1", "A small purple teapot.")]
    _, answer, calls = ask(router, history, stream=False)
    assert "teapot" in answer
    assert not calls
