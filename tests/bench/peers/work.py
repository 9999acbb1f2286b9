"""The requests, which are the same for every router."""

import functools
import json
import random
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

BYTES_PER_TOKEN = 4.4  # of this text, with Qwen3's tokenizer

# Each client sends its bodies one after another, on one connection.
Clients = list[list[bytes]]


@functools.cache
def corpus() -> str:
    """Python's standard library: code with English comments, as a coding agent sends it."""
    library = Path(sysconfig.get_path("stdlib"))
    files = [*library.glob("*.py"), *library.glob("asyncio/*.py"), *library.glob("email/*.py")]
    return "".join(file.read_text(encoding="utf-8") for file in sorted(files))


def text(generator: random.Random, tokens: int) -> str:
    """It begins like no other, so that no prefix cache knows it."""
    length = round(tokens * BYTES_PER_TOKEN)
    start = generator.randrange(len(corpus()) - length)
    return f"{generator.getrandbits(40):x}\n{corpus()[start : start + length]}"


def chat(texts: list[str], output_tokens: int) -> bytes:
    roles = ["user", "assistant"]
    body = {
        "model": "m",
        "messages": [{"role": roles[i % 2], "content": each} for i, each in enumerate(texts)],
        "max_tokens": output_tokens,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    return json.dumps(body).encode()


@dataclass(frozen=True)
class Work:
    name: str
    unit: Literal["input token", "output token", "request"]
    clients: int
    requests: int  # of each client
    prompt_tokens: int  # that are new in a request
    output_tokens: int
    is_conversation: bool = False
    gap_ms: int = 0  # between output tokens

    def make(self, seed: int) -> Clients:
        generator = random.Random(f"{self.name} {seed}")
        return [self._make_client(generator) for _ in range(self.clients)]

    def _make_client(self, generator: random.Random) -> list[bytes]:
        history: list[str] = []
        bodies = []
        for _ in range(self.requests):
            question = text(generator, self.prompt_tokens)
            bodies.append(chat([*history, question], self.output_tokens))
            if self.is_conversation:
                history += [question, text(generator, self.output_tokens)]
        return bodies


AGENT = Work("agent", "input token", 8, 25, 4000, 20, is_conversation=True)
COLD = Work("cold", "input token", 8, 12, 30_000, 20)
STREAMS = Work("streams", "output token", 1000, 1, 20, 400, gap_ms=20)
# Few enough that two cores keep pace, so that no router finds two frames waiting.
FEW_STREAMS = Work("few-streams", "output token", 200, 1, 20, 400, gap_ms=20)
SHORT = Work("short", "request", 32, 80, 180, 20)
