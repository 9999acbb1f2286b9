"""Preparing a 100k-token conversation again with one more turn, against preparing it cold.

The figure is the CPU time of the daemon's preparation pool: parsing, rendering, tokenizing, hashing
and writing the ids."""

import json
import random
from collections.abc import Callable
from typing import Any

from bench.measure import WORDS, spread, thread_cpu_seconds
from bench.peers import work
from harness.fleet import Fleet, Router
from harness.http import fetch_ok

CONVERSATIONS = 15
HISTORY_MESSAGES = 199
HISTORY_TOKENS = 100_000
TURN_TOKENS = 200
TOOLS = 20

Body = dict[str, Any]


def prepare(router: Router, fields: Body) -> tuple[float, int]:
    before = thread_cpu_seconds(router.popen.pid, "prepare")
    body = {"model": "m", "max_tokens": 1, **fields}
    usage = fetch_ok(router.url + "/v1/chat/completions", body)["usage"]
    return thread_cpu_seconds(router.popen.pid, "prepare") - before, usage["prompt_tokens"]


def chat(texts: list[str]) -> Body:
    roles = ["user", "assistant"]
    return {"messages": [{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)]}


class Conversations:
    """Each method gives a new conversation, and the same with its next turn."""

    def __init__(self, router: Router) -> None:
        self.generator = random.Random(1)
        self.words_per_token = 1.0
        self.words_per_token = 20_000 / prepare(router, chat([self.prose(20_000)]))[1]

    def prose(self, tokens: float) -> str:
        return " ".join(self.generator.choices(WORDS, k=round(tokens * self.words_per_token)))

    def of_prose(self) -> tuple[Body, Body]:
        history = [self.prose(HISTORY_TOKENS / HISTORY_MESSAGES) for _ in range(HISTORY_MESSAGES)]
        turn = [self.prose(TURN_TOKENS / 2) for _ in range(2)]
        return chat(history), chat(history + turn)

    def tool(self, name: str) -> Body:
        fields = {key: {"type": "string", "description": self.prose(20)} for key in "abcd"}
        schema = {"type": "object", "properties": fields}
        function = {"name": name, "description": self.prose(150), "parameters": schema}
        return {"type": "function", "function": function}

    def call_and_result(self, tokens: int) -> list[Body]:
        """Both hold code, which has many escapes in JSON."""
        call_id = f"call_{self.generator.getrandbits(64):x}"
        arguments = json.dumps({"a": "main.py", "b": work.text(self.generator, tokens // 4)})
        function = {"name": "tool0", "arguments": arguments}
        call = {"id": call_id, "type": "function", "function": function}
        result = work.text(self.generator, tokens * 3 // 4)
        return [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]

    def of_tool_calls(self) -> tuple[Body, Body]:
        tools = [self.tool(f"tool{i}") for i in range(TOOLS)]
        calls = HISTORY_MESSAGES // 2
        history = chat([self.prose(50)])["messages"]
        for _ in range(calls):
            # The rest is for the tools, and for the template's own text.
            history += self.call_and_result(round(0.85 * HISTORY_TOKENS / calls))
        longer = history + self.call_and_result(TURN_TOKENS)
        return {"tools": tools, "messages": history}, {"tools": tools, "messages": longer}


def compare(router: Router, kind: str, make: Callable[[], tuple[Body, Body]]) -> None:
    cold, warm = [], []
    for _ in range(CONVERSATIONS):
        first, second = make()
        cold.append(prepare(router, first))
        warm.append(prepare(router, second))

    print(f"\nCPU to prepare a conversation of {kind}: median (range) of {CONVERSATIONS}")
    for name, results in (("cold", cold), ("next turn", warm)):
        print(f"  {name:9}  {spread([s * 1e3 for s, _ in results], 2)} ms, {results[-1][1]} tokens")
    print(f"  ratio      {spread([w / c for (w, _), (c, _) in zip(warm, cold, strict=True)], 2)}")


def run(fleet: Fleet) -> None:
    router = fleet.router(fleet.worker("both", "--sim-instant", "--context-length", 131072))
    conversations = Conversations(router)
    compare(router, "prose", conversations.of_prose)
    compare(router, "tool calls", conversations.of_tool_calls)
