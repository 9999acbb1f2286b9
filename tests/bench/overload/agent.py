"""A coding agent's request, and one with ten times its tools, messages and length."""

import asyncio
import contextlib
import json
import random
import shutil
import statistics
from pathlib import Path
from typing import Any

from bench.measure import cpu_seconds
from bench.overload.setting import (
    CHAT,
    NATIVE_FORMATS,
    capped_router,
    chat,
    prose,
    user,
    write_model,
)
from harness.fleet import Fleet, Router
from harness.load import exchange, request_bytes

TOOLS = 30
CALLS = 50
CONTEXT = 1 << 20
REPEATS = 3


def tool(generator: random.Random, number: int) -> dict[str, Any]:
    properties = {
        f"argument_{index}": {"type": "string", "description": prose(generator, 20)}
        for index in range(5)
    }
    schema = {"type": "object", "properties": properties, "required": ["argument_0"]}
    function = {"name": f"tool_{number}", "description": prose(generator, 150)}
    return {"type": "function", "function": function | {"parameters": schema}}


def agent_request(seed: int, scale: int) -> dict[str, Any]:
    """No two seeds share text, so the tokenizer's cache of prompts does not help."""
    generator = random.Random(seed * 100 + scale)
    system = {"role": "system", "content": prose(generator, 2000 * scale)}
    messages = [system, user(prose(generator, 100))]
    for number in range(CALLS * scale):
        name, call_id = f"tool_{number % TOOLS}", f"{number:09}"
        function = {"name": name, "arguments": json.dumps({"argument_0": prose(generator, 30)})}
        call = {"id": call_id, "type": "function", "function": function}
        result = {"tool_call_id": call_id, "name": name, "content": prose(generator, 400)}
        messages += [{"role": "assistant", "content": "", "tool_calls": [call]}]
        messages += [{"role": "tool"} | result]
    return chat(messages, tools=[tool(generator, number) for number in range(TOOLS * scale)])


def cost_of(router: Router, scale: int, first_seed: int = 0) -> tuple[float, int] | str:
    """Seconds of CPU and tokens, or why it was refused."""
    seconds = []
    for seed in range(first_seed, first_seed + REPEATS):
        request = request_bytes(router.url + CHAT, agent_request(seed, scale))
        before = cpu_seconds(router.popen.pid)
        reply = asyncio.run(exchange(router.url, request))
        seconds.append(cpu_seconds(router.popen.pid) - before)
        if reply.status != 200:
            return str(json.loads(reply.body)["error"]["message"])
    return statistics.median(seconds), json.loads(reply.body)["usage"]["prompt_tokens"]


def run(fleet: Fleet, data: Path) -> None:
    print(f"\n{'An agent, and ten times it':50} {'tokens':>15} {'ms of CPU':>13} ratio")
    ratios = []
    templates = sorted(path.stem for path in (data / "templates").glob("*.jinja"))
    models: list[tuple[str, str | None]] = [(family, None) for family in NATIVE_FORMATS]
    for family, name in models + [("qwen3", name) for name in templates]:
        fleet.model = write_model(data, fleet.directory / "model", family, name, CONTEXT)
        with contextlib.closing(fleet):
            worker = fleet.worker("both", "--sim-instant", "--capacity-tokens", 2 * CONTEXT)
            router = capped_router(fleet, worker)
            # With no known tool format it would go by passthrough, which the worker lacks.
            if name and isinstance(cost_of(router, 1, first_seed=REPEATS), str):
                router = capped_router(fleet, worker, model={"tool_format": "hermes"})
            one, ten = cost_of(router, 1), cost_of(router, 10)
        shutil.rmtree(fleet.model)
        print(f"{name or NATIVE_FORMATS[family]:50}", end=" ")
        if isinstance(one, str):
            print(f"takes no agent: {one[:80]}")
        elif isinstance(ten, str):
            print(f"REFUSED at ten times: {ten}")
        else:
            ratios.append(ten[0] / one[0])
            print(
                f"{one[1]:7} {ten[1]:7} {one[0] * 1e3:6.1f} {ten[0] * 1e3:6.1f} {ratios[-1]:5.1f}"
            )
    print(f"{len(ratios)} served: median {statistics.median(ratios):.1f}, most {max(ratios):.1f}")
