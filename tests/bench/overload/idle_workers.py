"""Hundreds of SGLang workers that answer probes and nothing else, in one process."""

import asyncio
import contextlib
import json
import multiprocessing
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from harness.load import raise_descriptor_limit


@dataclass
class IdleWorker:
    url: str
    role: str
    engine: str = "sglang"
    settings: dict[str, Any] = field(default_factory=dict)


async def answer(role: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    facts = {"disaggregation_mode": role, "page_size": 16, "max_req_input_len": 131_000}
    body = json.dumps(facts | {"data": [{"id": "m"}]}).encode()
    with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def serve(roles: list[str], ports: Connection) -> None:
    async def run() -> None:
        servers = [await asyncio.start_server(partial(answer, r), "127.0.0.1") for r in roles]
        ports.send([server.sockets[0].getsockname()[1] for server in servers])
        await asyncio.Event().wait()

    raise_descriptor_limit()
    asyncio.run(run())


@contextlib.contextmanager
def idle_workers(pairs: int) -> Iterator[list[IdleWorker]]:
    roles = ["prefill", "decode"] * pairs
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=[roles, theirs])
    process.start()
    theirs.close()
    try:
        urls = [f"http://127.0.0.1:{port}" for port in ours.recv()]
        yield [IdleWorker(url, role) for url, role in zip(urls, roles, strict=True)]
    finally:
        process.kill()
        process.join()
