"""What recording an engine's traffic and playing it back have in common."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness.http import Call

FIXTURES = Path(__file__).parent / "fixtures"
KEPT_HEADERS = ["Authorization", "X-data-parallel-rank"]
# So that the ranks are the same each time.
ROUND_ROBIN = {"routing": {"policy": "round_robin"}}


class Handler(BaseHTTPRequestHandler):
    """A subclass's `answer(body)` gives the status and the text of the response."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.respond(None)

    def do_POST(self):
        self.respond(self.rfile.read(int(self.headers["Content-Length"])))

    def is_leg(self, body):
        return body not in (None, b"{}") and not self.path.startswith(("/abort", "/tokenize"))

    def respond(self, body):
        status, text = self.answer(body)
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Backend(ThreadingHTTPServer):
    def __init__(self, handler, engine, role, settings):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.engine, self.role, self.settings = engine, role, settings
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def ask(router, path, body):
    """The router's answer as JSON text, less what differs from run to run."""
    with Call(router.url + path, body, {"X-Request-Id": "recorded"}) as call:
        status = call.response.status
        streams = status == 200 and body.get("stream")
        parts = list(call.events()) if streams else [json.load(call.response)]
    for part in parts:
        if isinstance(part, dict):
            part.pop("created", None)
    if streams and "return_token_ids" not in body:
        # How the text is cut into events depends on how the worker's bytes arrive.
        texts = [c["delta"].get("content", "") for part in parts[:-1] for c in part["choices"]]
        parts = ["".join(texts), *parts[-3:]]
    return {"status": status, "reply": json.dumps(parts)}
