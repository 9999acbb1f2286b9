"""An API server with pods and InferencePools in the namespace llm. A page holds two pods."""

import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from pods import pod_status

POOLS = "/apis/inference.networking.k8s.io/v1/namespaces/llm/inferencepools/"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        self.query = dict(parse_qsl(url.query))
        verb = "get" if url.path.startswith(POOLS) else "watch" if "watch" in self.query else "list"
        has_token = self.headers["Authorization"] == f"Bearer {server.token}"
        if not has_token and not self.connection.getpeercert():
            self.reply(401, {"message": "Unauthorized"})
        elif status := server.refusals.get(verb):
            self.reply(status, {"message": f"cannot {verb}"})
        elif pool := server.pools.get(url.path.removeprefix(POOLS)):
            self.reply(200, pool)
        elif url.path != "/api/v1/namespaces/llm/pods":
            self.reply(404, {"message": "not found"})
        elif verb == "list":
            self.list_pods()
        else:
            with contextlib.suppress(OSError):
                self.watch_pods()

    def matches(self, pod):
        terms = (term.split("=") for term in self.query["labelSelector"].split(","))
        return all(pod["metadata"]["labels"].get(key) == value for key, value in terms)

    def list_pods(self):
        with self.server.changed:
            now = f"{len(self.server.events)}/0"
            version, start = map(int, self.query.get("continue", now).split("/"))
            latest = {
                pod["metadata"]["uid"]: (kind, pod) for kind, pod in self.server.events[:version]
            }
        pods = [pod for kind, pod in latest.values() if kind != "DELETED" and self.matches(pod)]
        metadata = {"resourceVersion": str(version)}
        if start + 2 < len(pods):
            metadata["continue"] = f"{version}/{start + 2}"
        self.reply(200, {"metadata": metadata, "items": pods[start : start + 2]})

    def watch_pods(self):
        server, sent = self.server, int(self.query["resourceVersion"])
        with server.changed:
            era = server.era
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            while server.era == era:
                for kind, pod in server.events[sent:]:
                    if self.matches(pod):
                        self.send_event(kind, pod)
                sent = len(server.events)
                server.changed.wait()
        self.send_event("ERROR", {"code": 410, "message": "too old resource version"})
        self.wfile.write(b"0\r\n\r\n")

    def send_event(self, kind, content):
        line = json.dumps({"type": kind, "object": content}).encode() + b"\n"
        self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))

    def reply(self, status, content):
        data = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class MockKubernetes(ThreadingHTTPServer):
    """It takes its `token`, or its own certificate from a client."""

    def __init__(self, certificate_file, key_file):
        super().__init__(("127.0.0.1", 0), Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate_file, key_file)
        tls.load_verify_locations(certificate_file)
        tls.verify_mode = ssl.CERT_OPTIONAL
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.authority, self.key_file, self.token = certificate_file, key_file, "first-token"
        self.events, self.pools, self.refusals = [], {}, {}  # a refusal is a verb's status
        self.era, self.changed = 0, threading.Condition()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def put(self, metadata, ready=True, kind="MODIFIED"):
        with self.changed:
            own = {"uid": metadata["name"], "resourceVersion": str(len(self.events) + 1)}
            pod = {"metadata": metadata | own, "status": pod_status("127.0.0.1", ready)}
            pod["spec"] = {"containers": [{"image": pod["metadata"].pop("image", "engine:1")}]}
            pod["spec"]["containers"][0]["args"] = pod["metadata"].pop("args", [])
            self.events.append((kind, pod))
            self.changed.notify_all()

    def terminate(self, metadata):
        self.put(metadata | {"deletionTimestamp": "2026-01-01T00:00:00Z"})

    def expire_watches(self):
        with self.changed:
            self.era += 1
            self.changed.notify_all()

    def handle_error(self, *_):
        """A router may leave at any moment."""

    def __exit__(self, *_):
        self.expire_watches()
        self.shutdown()
        self.server_close()
