"""An OTLP collector that decodes spans with OpenTelemetry's own message definitions."""

import base64
import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.fleet import wait_for


def ids_to_base64(fields):
    """OTLP's JSON differs from protobuf's in this alone."""
    for name in {"traceId", "spanId", "parentSpanId"} & fields.keys():
        fields[name] = base64.b64encode(bytes.fromhex(fields[name])).decode()
    return fields


def decode(content_type, body):
    if content_type == "application/x-protobuf":
        return ExportTraceServiceRequest.FromString(body)
    assert content_type == "application/json"
    return json_format.ParseDict(
        json.loads(body, object_hook=ids_to_base64), ExportTraceServiceRequest()
    )


def value_of(any_value):
    value = getattr(any_value, any_value.WhichOneof("value"))
    return [value_of(each) for each in value.values] if hasattr(value, "values") else value


def as_dict(attributes):
    return {each.key: value_of(each.value) for each in attributes}


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    resource: dict
    message: object


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server = self.server
        server.posts.append((self.path, self.headers, body))
        server.may_answer.wait()
        status, headers, answer = server.answers.pop(0) if server.answers else (200, {}, b"")
        if status == 200:
            server.take(decode(self.headers["Content-Type"], body))
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(answer)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer)

    def log_message(self, *_):
        pass


class MockCollector(ThreadingHTTPServer):
    """It gives its `answers` first, each a status, headers and a body, and then 200."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.posts, self.spans, self.answers = [], [], []
        self.may_answer = threading.Event()
        self.may_answer.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def take(self, request):
        [group] = request.resource_spans
        resource = as_dict(group.resource.attributes)
        self.spans += [
            Span(
                span.name,
                *(part.hex() for part in [span.trace_id, span.span_id, span.parent_span_id]),
                as_dict(span.attributes),
                resource,
                span,
            )
            for span in group.scope_spans[0].spans
        ]

    def wait_for_spans(self, count):
        wait_for(lambda: len(self.spans) >= count, f"{count} spans")
        assert len(self.spans) == count
        return self.spans

    def __exit__(self, *_):
        self.may_answer.set()
        self.shutdown()
        self.server_close()
