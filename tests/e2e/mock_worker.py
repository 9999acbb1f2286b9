"""A scripted SGLang server, for what a healthy worker never does."""

import contextlib
import json
import select
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Leg(BaseHTTPRequestHandler):
    """One connection. A script answers its /generate requests through these methods."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.path == "/health":
            self.server.probes += 1
            time.sleep(self.server.probe_seconds)
        self.reply(200, {"/server_info": self.server.info}.get(self.path, self.server.models))

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/abort_request":
            # Like SGLang, it drops an abort that comes before its request or after a disconnect.
            leg = self.server.running.get(self.body["rid"])
            if leg and not select.select([leg.connection], [], [], 0)[0]:
                self.server.aborted.append(self.body["rid"])
                self.server.heads.append((self.path, self.headers))
                leg.abort.set()
            return self.reply(200, {})

        self.abort = threading.Event()
        self.sent = 0
        self.server.requests.append(self.body)
        self.server.heads.append((self.path, self.headers))
        self.server.client_ports.append(self.client_address[1])
        with contextlib.suppress(ConnectionError):
            self.server.script(self)
        self.server.running.pop(self.body["rid"], None)

    def reply(self, status, content):
        data = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def begin(self):
        self.server.running[self.body["rid"]] = self
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def write(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def frame(self, ids, finish=None, cached=0):
        self.sent += len(ids)
        meta = {
            "finish_reason": finish,
            "prompt_tokens": len(self.body["input_ids"]),
            "completion_tokens": self.sent,
            "cached_tokens": cached,
        }
        if self.body.get("return_logprob"):
            meta["output_token_logprobs"] = [[-0.5, token, None] for token in ids]
        return b"data: %s\n\n" % json.dumps({"output_ids": list(ids), "meta_info": meta}).encode()

    def end(self, ids=(), finish="length", cached=0, **details):
        self.write(self.frame(ids, {"type": finish, **details}, cached) + b"data: [DONE]\n\n")
        self.write(b"")

    def drop(self):
        """As a worker that dies."""
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def run_until_aborted(self):
        self.abort.wait(30)
        self.end(finish="abort")

    def log_message(self, *_):
        pass


def says(ids, cached=0):
    """A script that sends one token a frame, up to the length limit."""

    def script(leg):
        leg.begin()
        for token in ids:
            leg.write(leg.frame([token], cached=cached))
        leg.end(cached=cached)

    return script


def hangs(leg):
    leg.begin()
    leg.run_until_aborted()


def refuses(leg):
    leg.reply(400, {"error": {"message": "the cause"}})


class MockWorker(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, role, script, tls=None, **info):
        super().__init__(("127.0.0.1", 0), Leg)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.probes = self.probe_seconds = 0
        self.role, self.engine, self.settings = role, "sglang", {}
        self.script = script
        self.info = {
            "disaggregation_mode": "null" if role == "both" else role,
            "page_size": 16,
            "max_req_input_len": 4090,
            **info,
        }
        self.models = {"data": [{"id": "served"}]}
        self.heads = []
        self.requests, self.client_ports, self.aborted, self.running = [], [], [], {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
