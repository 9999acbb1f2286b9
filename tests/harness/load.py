"""Many requests at once, each on a connection of its own."""

import asyncio
import json
import re
import resource
import socket
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

T = TypeVar("T")
R = TypeVar("R")

# As clients in a cluster set it: an upload that stays unacknowledged for this long fails.
USER_TIMEOUT_MS = 10_000


def raise_descriptor_limit() -> int:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return hard


@dataclass
class Reply:
    status: int
    head: str
    body: bytes

    @staticmethod
    def parse(data: bytes) -> "Reply":
        head, _, body = data.partition(b"\r\n\r\n")
        return Reply(int(head.split()[1]), head.decode(), body)

    def events(self) -> list[Any]:
        """baton never cuts an event across chunks, so those need no decoding."""
        lines = re.findall(rb"^data: (.*)$", self.body, re.MULTILINE)
        return ["[DONE]" if line == b"[DONE]" else json.loads(line) for line in lines]

    def usage(self) -> Any:
        """Of a chat that has ended cleanly. A stream must have asked for it."""
        is_stream = "text/event-stream" in self.head
        return (self.events()[-2] if is_stream else json.loads(self.body))["usage"]

    def text(self) -> str | None:
        """Of a chat, streamed or not. None unless it has ended cleanly."""
        if self.status != 200:
            return None
        if "text/event-stream" not in self.head:
            return str(json.loads(self.body)["choices"][0]["message"]["content"])
        *events, last = self.events()
        if last != "[DONE]":
            return None
        return "".join(c["delta"].get("content") or "" for e in events for c in e["choices"])


def request_bytes(url: str, body: Any = None, key: str | None = None) -> bytes:
    parts = urlsplit(url)
    data = b"" if body is None else json.dumps(body, separators=(",", ":")).encode()
    authorization = f"Authorization: Bearer {key}\r\n" if key else ""
    return (
        f"{'POST' if data else 'GET'} {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\n"
        f"{authorization}Content-Length: {len(data)}\r\nConnection: close\r\n\r\n"
    ).encode() + data


async def send(url: str, request: bytes) -> socket.socket:
    """The connection, once all of the request has gone."""
    loop, parts = asyncio.get_running_loop(), urlsplit(url)
    connection = socket.socket()
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, USER_TIMEOUT_MS)
    await loop.sock_connect(connection, (parts.hostname, parts.port))
    await loop.sock_sendall(connection, request)
    return connection


async def receive(connection: socket.socket) -> bytes:
    return await asyncio.get_running_loop().sock_recv(connection, 65536)


async def exchange(url: str, request: bytes) -> Reply:
    data = bytearray()
    with await send(url, request) as connection:
        while part := await receive(connection):
            data += part
    return Reply.parse(bytes(data))


async def post(url: str, body: Any, key: str | None = None) -> Reply:
    return await exchange(url, request_bytes(url, body, key))


def run_all(
    work: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int = 1 << 20
) -> list[R]:
    """The results, in the order of `items`."""

    async def run() -> list[R]:
        gate = asyncio.Semaphore(at_once)

        async def one(item: T) -> R:
            async with gate:
                return await work(item)

        return await asyncio.gather(*map(one, items))

    raise_descriptor_limit()
    return asyncio.run(run())


def post_all(url: str, bodies: Iterable[Any], at_once: int = 1 << 20) -> list[Reply]:
    return run_all(lambda body: post(url, body), bodies, at_once)
