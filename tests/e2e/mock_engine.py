"""What the vLLM and TensorRT-LLM mocks share: ranks with prefix caches, and pinned hand-offs.

They refuse or ignore what the engines would. A reply is the model's `words`, over and over.
"""

import contextlib
import itertools
import json
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tiny_model import IM_END, IM_START

WORDS = b"one two three "
handles = itertools.count(1 << 63)


class RefusalError(Exception):
    def __init__(self, status, body):
        self.status, self.body = status, body


def render(messages):
    """As the tiny model's template does. An image takes ten tokens."""
    ids = []
    for message in messages:
        parts = message["content"]
        parts = [{"text": parts}] if isinstance(parts, str) else parts
        text = "".join(part.get("text", "?" * 10) for part in parts)
        ids += [IM_START, *f"{message['role']}\n{text}".encode(), IM_END, *b"\n"]
    return [*ids, IM_START, *b"assistant\n"]


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.answer(lambda: self.reply(200, self.server.get(self.path)))

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        self.body = json.loads(data or "{}")
        self.answer(lambda: self.server.post(self))

    def answer(self, work):
        key = self.server.api_key
        with contextlib.suppress(ConnectionError):
            if key and self.path != "/health" and self.headers["Authorization"] != f"Bearer {key}":
                return self.reply(401, {"error": "Unauthorized"})
            try:
                work()
            except RefusalError as refusal:
                self.reply(refusal.status, refusal.body)

    def reply(self, status, content):
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def stream(self, events):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in itertools.chain(map(json.dumps, events), ["[DONE]"]):
            data = f"data: {event}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def client_left(self):
        readable = select.select([self.connection], [], [], 0)[0]
        return readable and not self.connection.recv(1, socket.MSG_PEEK)

    def pass_gate(self, gate):
        """Waits while the test holds `gate` shut. A client that leaves meanwhile aborts."""
        self.server.waiting += 1
        try:
            while not gate.wait(0.005):
                if self.server.notices_disconnects and self.client_left():
                    self.server.aborted += 1
                    self.close_connection = True
                    raise ConnectionAbortedError
        finally:
            self.server.waiting -= 1

    def log_message(self, *_):
        pass


def open_gate():
    gate = threading.Event()
    gate.set()
    return gate


class MockEngine(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, role, pinned, ranks, block_size, settings):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.role, self.pinned, self.settings = role, pinned, settings
        self.ranks, self.block_size = ranks, block_size
        self.caches = [{} for _ in range(ranks)]
        self.lock = threading.Lock()
        self.requests, self.heads, self.served = [], [], [0] * ranks
        self.api_key = None
        self.words = WORDS
        # From text to ids. Without it the mock has no route for that, and so passes for any model.
        self.encode = None
        # Before the first token, and before each later one.
        self.first_gate, self.later_gate = open_gate(), open_gate()
        self.notices_disconnects = True
        self.waiting = self.aborted = 0
        self.transfer_fails = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.first_gate.set()
        self.later_gate.set()
        self.shutdown()
        self.server_close()

    def note(self, exchange):
        with self.lock:
            self.last_exchange = exchange
            self.requests.append(exchange.body)
            self.heads.append((exchange.path, exchange.headers))

    def tokenize(self, exchange):
        if not self.encode:
            raise RefusalError(404, {"detail": "Not Found"})
        exchange.reply(200, {"tokens": list(self.encode(exchange.body["prompt"]))})

    def held(self, rank, scope, ids):
        """How many tokens of the prompt that rank need not compute."""
        ends = range(self.block_size, len(ids), self.block_size)
        hits = itertools.takewhile(lambda end: (scope, *ids[:end]) in self.caches[rank], ends)
        return max(hits, default=0)

    def compute(self, rank, scope, ids):
        """Caches the prompt's blocks, publishes the new ones, and returns the hit."""
        with self.lock:
            self.served[rank] += 1
            hit, cache = self.held(rank, scope, ids), self.caches[rank]
            ends = range(hit + self.block_size, len(ids) + 1, self.block_size)
            new = [cache.setdefault((scope, *ids[:end]), next(handles)) for end in ends]
            if new:
                tokens = ids[hit : ends[-1]]
                self.publish(rank, scope, cache.get((scope, *ids[:hit])), new, tokens)
            return hit

    def tokens(self, exchange, limit, stop_ids=(), stop_strings=()):
        """Each token, with the finish reason that comes with it."""
        text = b""
        for count, token in enumerate(itertools.cycle(self.words), 1):
            if count > 1:
                exchange.pass_gate(self.later_gate)
            text += bytes([token % 256])
            stops = token in stop_ids or any(stop.encode() in text for stop in stop_strings)
            finish = "stop" if stops else "length" if count == limit else None
            yield token, finish
            if finish:
                return


def usage(prompt, output, cached):
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": cached},
    }


def text_choice(is_chat, streams, tokens, finish, index=0):
    text = bytes(token for token in tokens if token < 256).decode()
    content = {"delta" if streams else "message": {"role": "assistant", "content": text}}
    return {"index": index, "finish_reason": finish} | (content if is_chat else {"text": text})
