"""A client that does little while it runs, and checks every reply afterwards."""

import json
import select
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from bench.peers.work import Clients

LAST_CHUNK = b"\r\n0\r\n\r\n"


@dataclass
class Reply:
    prompt_tokens: int  # 0 if the worker does not tokenize
    text: str
    text_events: int
    seconds: float


@dataclass
class Exchange:
    started: float
    data: bytearray = field(default_factory=bytearray)
    ended: float = 0

    def events(self) -> list[bytes]:
        body, at = bytearray(), self.data.index(b"\r\n\r\n") + 4
        while at < len(self.data):
            begin = self.data.index(b"\r\n", at) + 2
            end = begin + int(self.data[at:begin], 16)
            body += self.data[begin:end]
            at = end + 2
        return [line[6:] for line in bytes(body).split(b"\n") if line.startswith(b"data: ")]

    def read(self, output_tokens: int) -> Reply:
        """Raises unless the reply is complete."""
        *events, done = self.events()
        chunks = [json.loads(event) for event in events]
        choices = [choice for chunk in chunks for choice in chunk["choices"]]
        # A sim worker's tokens are random, so now and then a reply begins with <think>.
        deltas = [choice["delta"] for choice in choices]
        keys = ["reasoning", "reasoning_content", "content"]
        texts = [text for delta in deltas if (text := next(filter(None, map(delta.get, keys)), ""))]
        counts = chunks[-1].get("usage") or {}
        ending = (choices[-1].get("finish_reason"), counts.get("completion_tokens"), done)
        has_text = len("".join(texts).encode()) >= output_tokens
        if ending != ("length", output_tokens, b"[DONE]") or not has_text:
            raise RuntimeError(f"a reply was not complete: {self.data[-600:].decode()}")
        return Reply(
            counts.get("prompt_tokens", 0), "".join(texts), len(texts), self.ended - self.started
        )


class Connection:
    def __init__(self, port: int, bodies: list[bytes], acks_at_once: bool) -> None:
        self.acks_at_once = acks_at_once
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.bodies: Iterator[bytes] = iter(bodies)
        self.exchanges: list[Exchange] = []

    def send_next(self) -> bool:
        if body := next(self.bodies, None):
            head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            head += b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
            self.exchanges.append(Exchange(time.monotonic()))
            self.socket.sendall(head + body)
        return body is not None

    def ask_next(self) -> bool:
        """Waits for the whole reply."""
        if has_more := self.send_next():
            while not self.receive():
                pass
        return has_more

    def receive(self) -> bool:
        """Whether the reply has ended."""
        exchange, data = self.exchanges[-1], self.socket.recv(65536)
        exchange.data += data
        if self.acks_at_once:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        if not data or not exchange.data.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"a request failed: {exchange.data[-600:].decode()}")
        if exchange.data.endswith(LAST_CHUNK):
            exchange.ended = time.monotonic()
        return exchange.ended > 0


def drive(port: int, clients: Clients) -> list[Exchange]:
    # A lone client is timed, and a server without TCP_NODELAY would wait 40 ms for its late ACKs.
    connections = [Connection(port, bodies, acks_at_once=len(clients) == 1) for bodies in clients]
    busy = {each.socket.fileno(): each for each in connections}
    try:
        with select.epoll() as poller:
            for descriptor, connection in busy.items():
                poller.register(descriptor, select.EPOLLIN)
                connection.send_next()
            while busy:
                if not (ready := poller.poll(60)):
                    raise TimeoutError("nothing came for 60 s")
                for descriptor, _ in ready:
                    if busy[descriptor].receive() and not busy[descriptor].send_next():
                        poller.unregister(descriptor)
                        del busy[descriptor]
    finally:
        for connection in connections:
            connection.socket.close()
    return [exchange for connection in connections for exchange in connection.exchanges]
