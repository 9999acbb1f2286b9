"""Requests that are small to send and would be costly to serve naively."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.overload.setting import CHAT, chat, user

Body = dict[str, Any]

REF = {"$ref": "#/$defs/E"}
SPACES_128 = 56940  # in Qwen3's vocabulary
SCRIPT = {"Repeat": "a" * 40_000}


@dataclass(frozen=True)
class Costly:
    title: str
    body: Callable[[], Body]
    outcome: str = "400 request_too_complex"
    path: str = CHAT
    tokenizer: str = "qwen3"
    template: str | None = "Qwen-Qwen3-0.6B"
    copies: int = 1  # sent at once
    is_read: bool = True
    idle_pairs: int = 0  # further prefill and decode workers


def with_references(properties: int, enum: int, is_cyclic: bool) -> Body:
    definition: Body = {"enum": [number % 10 for number in range(enum)]}
    if is_cyclic:
        definition["anyOf"] = [REF]
    schema = {
        "type": "object",
        "properties": {f"p{number}": REF for number in range(properties)},
        "$defs": {"E": definition},
    }
    tool = {"type": "function", "function": {"name": "f", "parameters": schema}}
    return chat([user("hi")], tools=[tool])


def turns(count: int) -> list[Body]:
    return [{"role": ["user", "assistant"][number % 2], "content": "a"} for number in range(count)]


def long_namespace() -> Body:
    tools = [{"type": "function", "name": f"f{number}"} for number in range(1200)]
    namespace = {"type": "namespace", "name": "n" * 40_000, "tools": tools}
    return {"model": "m", "input": "hi", "tools": [namespace], "max_output_tokens": 16}


def results_of_a_long_name() -> Body:
    call = {"id": "c", "type": "function", "function": {"name": "f" * 64_000, "arguments": "{}"}}
    results = [{"role": "tool", "tool_call_id": "c", "content": "a"}] * 4000
    return chat([user("hi"), {"role": "assistant", "tool_calls": [call]}, *results])


def near_misses() -> Body:
    stops = ["a" * (1000 - number) + "b" for number in range(64)]
    return chat([user("Repeat")], n=128, stop=stops, max_tokens=200, stream=True)


def many_logprobs() -> Body:
    return chat([user("hi")], n=128, logprobs=True, top_logprobs=20, max_tokens=4000)


CASES = [
    Costly(
        "850 references to a cyclic enum of 8,000",
        lambda: with_references(850, 8000, is_cyclic=True),
        outcome="served",
        template="Qwen3-Coder",
    ),
    Costly(
        "10,000 references to an enum of 20,000",
        lambda: with_references(10_000, 20_000, is_cyclic=False),
        outcome="400 context_length_exceeded",
        template="Qwen3-Coder",
    ),
    Costly(
        "60,000 messages for Gemma 4",
        lambda: chat(turns(59_999)),
        tokenizer="gemma3",
        template="google-gemma-4-31B-it",
    ),
    Costly("a long namespace of 1,200 tools", long_namespace, path="/v1/responses"),
    Costly(
        "4,000 results of a call with a long name",
        results_of_a_long_name,
        outcome="400 context_length_exceeded",
        tokenizer="gpt-oss",
        template=None,
    ),
    Costly(
        "a long eos_token after 2,000 turns",
        lambda: chat(turns(4001), chat_template_kwargs={"eos_token": "x y" * 33_333}),
        tokenizer="mistral-tekken",
        template="mistralai-Mistral-Nemo-Instruct-2407",
    ),
    Costly("5 million empty documents", lambda: chat([user("hi")], documents=[[]] * 5_000_000)),
    Costly(
        "1,024 choices that fit none of 900 workers",
        lambda: {"model": "m", "prompt": ["a"] * 8, "n": 128, "max_tokens": 1_000_000},
        outcome="400 context_length_exceeded",
        path="/v1/completions",
        idle_pairs=450,
    ),
    Costly("128 choices that nearly match 64 stop strings", near_misses, outcome="served"),
    Costly(
        "50 unread replies of 43 MB from /detokenize",
        lambda: {"model": "m", "tokens": [SPACES_128] * 340_000},
        outcome="400 tokens",
        path="/detokenize",
        copies=50,
        is_read=False,
    ),
    Costly(
        "128 choices of 4,000 tokens with 20 logprobs",
        many_logprobs,
        outcome="400 reply_too_large",
    ),
]
