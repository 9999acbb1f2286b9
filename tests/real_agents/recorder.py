"""Stands between an agent and baton, and keeps what each said."""

import http.client
import json
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Exchange:
    method: str
    path: str
    body: dict
    status: int
    reply: str


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        data = self.rfile.read(int(self.headers["Content-Length"] or 0))
        connection = http.client.HTTPConnection(self.server.target)
        connection.request(self.command, self.path, data or None, dict(self.headers))
        response = connection.getresponse()
        reply = response.read()
        connection.close()
        if self.headers["Content-Encoding"] == "zstd":
            data = subprocess.run(["zstd", "-d"], input=data, capture_output=True).stdout
        path, body = self.path.split("?")[0], json.loads(data or "{}")
        self.server.exchanges.append(
            Exchange(self.command, path, body, response.status, reply.decode())
        )
        self.send_response(response.status)
        self.send_header("Content-Type", response.headers["Content-Type"])
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_HEAD = do_POST = relay  # noqa: N815

    def log_message(self, *_):
        pass


class Recorder(ThreadingHTTPServer):
    """At its end it saves all that it has seen in `path`."""

    def __init__(self, url, path):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target = url.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.exchanges, self.path = [], path
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.path.write_text(json.dumps(self.exchanges, default=vars))
