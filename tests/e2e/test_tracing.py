"""Spans, as a collector gets them."""

import json
import random
import ssl
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import scripted
from client import chat, chat_body, chat_url, key, run_baton
from harness.fleet import Process, free_ports, wait_for
from harness.http import Call, fetch, fetch_ok, fetch_text
from mock_collector import MockCollector
from mock_worker import hangs, refuses, says

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
PROTOCOLS = ["http/json", "http/protobuf"]
INTERNAL, SERVER, CLIENT, FAILED = 1, 2, 3, 2


@pytest.fixture
def collector():
    with MockCollector() as started:
        yield started


def variables(**values):
    values = {"BSP_SCHEDULE_DELAY": 20} | values
    return ["env", *(f"OTEL_{name}={value}" for name, value in values.items())]


@pytest.fixture
def traced(fleet, collector):
    def start(*workers, otel=None, **settings):
        tracing = {"otlp_endpoint": collector.url}
        return fleet.router(*workers, tracing=tracing, launcher=variables(**otel or {}), **settings)

    return start


def parent(trace=TRACE, flags="01"):
    return {"traceparent": f"00-{trace}-{PARENT}-{flags}"}


def wait_for_counts(router, exported, dropped):
    def counts():
        return [router.metric(f"baton_{name}_spans_total") for name in ["exported", "dropped"]]

    wait_for(lambda: counts() == [exported, dropped], "the spans to be counted")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_request_and_its_legs_are_spans_of_the_clients_trace(
    traced, collector, mock, tenant, protocol
):
    workers = {role: mock(role, says(b"ok", cached=16)) for role in ["prefill", "decode"]}
    otel = {"EXPORTER_OTLP_PROTOCOL": protocol}
    router = traced(*workers.values(), otel=otel, tenants=[tenant("a")], model={"aliases": ["x*"]})
    alias = 'x "\\\n서'
    body = chat_body("A private word", model=alias, seed=-7, temperature=0.5, max_tokens=2)
    reply = fetch_ok(chat_url(router), body, key("a") | parent() | {"tracestate": "a=1"})

    spans = {span.name: span for span in collector.wait_for_spans(5)}
    root = spans.pop("chat m")
    assert (root.trace, root.parent, root.message.kind) == (TRACE, PARENT, SERVER)
    assert (root.resource["service.name"], root.message.trace_state) == ("baton", "a=1")
    assert root.attributes.items() >= {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": alias,
        "gen_ai.request.seed": -7,
        "gen_ai.request.temperature": 0.5,
        "gen_ai.request.max_tokens": 2,
        "gen_ai.response.id": reply["id"],
        "gen_ai.response.finish_reasons": ["length"],
        "gen_ai.usage.input_tokens": reply["usage"]["prompt_tokens"],
        "gen_ai.usage.cache_read.input_tokens": 16,
        "gen_ai.usage.output_tokens": 2,
        "http.route": "/v1/chat/completions",
        "http.response.status_code": 200,
        "baton.tenant": "a",
    }.items()  # fmt: skip
    kinds = {"prepare": INTERNAL, "wait": INTERNAL, "prefill": CLIENT, "decode": CLIENT}
    assert {name: span.message.kind for name, span in spans.items()} == kinds
    start, end = root.message.start_time_unix_nano, root.message.end_time_unix_nano
    assert abs(start / 1e9 - reply["created"]) < 5
    for span in spans.values():
        assert (span.trace, span.parent, span.message.status.code) == (TRACE, root.id, 0)
        assert start <= span.message.start_time_unix_nano <= span.message.end_time_unix_nano <= end
    for role, worker in workers.items():
        assert spans[role].attributes["server.port"] == worker.server_port
        headers = worker.heads[0][1]
        assert headers["traceparent"] == f"00-{TRACE}-{spans[role].id}-01"
        assert headers["tracestate"] == "a=1"
    [(path, _, sent)] = collector.posts
    assert path == "/v1/traces"
    assert not any(secret in sent for secret in [b"private", b"secret"])


def test_each_attempt_has_a_wait_and_its_legs(traced, collector, mock):
    scripts = [lambda leg: leg.drop(), says(b"ok")]
    workers = [mock("both", lambda leg: scripts.pop(0)(leg)) for _ in range(2)]
    chat(traced(*workers))
    spans = collector.wait_for_spans(6)
    assert [
        (s.name, s.attributes.get("baton.attempt"), s.attributes.get("error.type")) for s in spans
    ] == [
        ("chat m", None, None),
        ("prepare", None, None),
        ("wait", 1, None),
        ("generate", 1, "unreachable"),
        ("wait", 2, None),
        ("generate", 2, None),
    ]
    assert [span.message.status.code for span in spans] == [0, 0, 0, FAILED, 0, 0]
    assert len({span.trace for span in spans}) == 1


def test_each_choice_has_its_own_spans(traced, collector, fleet):
    chat(traced(fleet.worker("both", "--sim-instant")), n=3)
    legs = [span for span in collector.wait_for_spans(8) if span.name == "generate"]
    assert sorted(span.attributes["baton.choice"] for span in legs) == [0, 1, 2]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_refusals_are_spans_that_quote_nobody_and_probes_are_none(
    traced, collector, mock, tenant, protocol
):
    otel = {"EXPORTER_OTLP_PROTOCOL": protocol}
    router = traced(mock("both", refuses), otel=otel, tenants=[tenant("a")])
    fetch(router.url + "/health")
    assert fetch(chat_url(router), chat_body(), key("wrong"))[0] == 401
    assert fetch(router.url + "/private", headers=key("a"))[0] == 404
    assert fetch(chat_url(router), chat_body(), key("a"))[0] == 400
    roots = {
        s.name: s.attributes["error.type"] for s in collector.wait_for_spans(6) if not s.parent
    }
    assert roots == {
        "POST /v1/chat/completions": "unauthorized",
        "GET": "not_found",
        "chat m": "invalid",
    }
    sent = b"".join(body for _, _, body in collector.posts)
    assert not any(text in sent for text in [b"private", b"secret", b"the cause"])


def test_a_client_that_leaves_ends_its_spans(traced, collector, mock):
    worker = mock("both", hangs)
    with Call(chat_url(traced(worker)), chat_body()):
        wait_for(lambda: worker.running, "the request")
    root, *_, leg = collector.wait_for_spans(4)
    assert (root.attributes["error.type"], root.message.status.code) == ("cancelled", 0)
    assert leg.message.end_time_unix_nano <= root.message.end_time_unix_nano


def test_the_variables_alone_turn_tracing_on(fleet, mock, certify):
    files = certify("collector")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(files["certificate_file"], files["key_file"])
    with MockCollector(tls) as collector:
        launcher = variables(
            EXPORTER_OTLP_ENDPOINT=collector.url + "/otlp/",
            EXPORTER_OTLP_CERTIFICATE=files["certificate_file"],
            EXPORTER_OTLP_HEADERS="Authorization=Basic%20a2V5==, x-team = a",
            SERVICE_NAME="router",
            RESOURCE_ATTRIBUTES="service.name=other,zone=b",
        )
        chat(fleet.router(mock("both", says(b"ok")), launcher=launcher))
        resource = collector.wait_for_spans(4)[0].resource
    path, headers, _ = collector.posts[0]
    assert (path, headers["Authorization"], headers["x-team"]) == (
        "/otlp/v1/traces",
        "Basic a2V5==",
        "a",
    )
    assert (resource["service.name"], resource["zone"]) == ("router", "b")


def test_variables_that_baton_cannot_follow_are_named_and_it_serves(fleet, mock, collector):
    launcher = variables(EXPORTER_OTLP_ENDPOINT=collector.url, EXPORTER_OTLP_PROTOCOL="grpc")
    router = fleet.router(mock("both", says(b"ok")), launcher=launcher)
    chat(router)
    assert "nothing is traced: OTEL_EXPORTER_OTLP_PROTOCOL is 'grpc'" in router.log()
    assert router.stop() is None
    assert not collector.posts


def test_a_wrong_endpoint_in_the_config_is_refused(fleet, mock, tmp_path):
    config = fleet.config(mock("both", hangs), tracing={"otlp_endpoint": "collector:4318"})
    (tmp_path / "config").write_text(json.dumps(config))
    message = run_baton("check", "--offline", "--config", tmp_path / "config").stderr
    assert "otlp_endpoint: must be a URL such as http://collector:4318" in message


def test_a_sampler_can_follow_the_client_and_a_ratio(traced, collector, mock):
    worker = mock("both", says(b"ok"))
    otel = {"TRACES_SAMPLER": "parentbased_traceidratio", "TRACES_SAMPLER_ARG": 0}
    router = traced(worker, otel=otel)
    other = f"{random.Random(0).getrandbits(128):032x}"
    for headers in [None, parent(other, "00"), parent()]:
        fetch_ok(chat_url(router), chat_body(), headers)
    assert {span.trace for span in collector.wait_for_spans(4)} == {TRACE}
    passed = [headers["traceparent"] for _, headers in worker.heads]
    assert passed[:2] == [None, parent(other, "00")["traceparent"]]


def test_a_collector_that_hangs_costs_dropped_spans_and_no_request(traced, collector, mock):
    collector.may_answer.clear()
    otel = {"BSP_MAX_QUEUE_SIZE": 20, "EXPORTER_OTLP_TIMEOUT": 600_000}
    router = traced(mock("both", says(b"ok")), otel=otel)
    chat(router)
    wait_for(lambda: collector.posts, "the first batch")
    for _ in range(15):
        chat(router)
    wait_for_counts(router, exported=0, dropped=40)
    collector.may_answer.set()
    wait_for_counts(router, exported=24, dropped=40)

    collector.may_answer.clear()
    chat(router)
    assert router.stop() is None


def test_a_batch_is_sent_again_only_where_that_can_help(traced, collector, mock):
    router = traced(mock("both", says(b"ok")))
    collector.answers = [(503, {"Retry-After": 0}, b""), (429, {"Retry-After": 0}, b"")]
    chat(router)
    wait_for_counts(router, exported=4, dropped=0)
    collector.answers = [(400, {}, b"")]
    chat(router)
    wait_for_counts(router, exported=4, dropped=4)
    assert len(collector.posts) == 4
    assert router.log().count("cannot export spans") == 1


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_spans_that_the_collector_rejects_count_as_dropped(traced, collector, mock, protocol):
    message = ExportTraceServiceResponse(partial_success={"rejected_spans": 3})
    text = b'{"partialSuccess": {"rejectedSpans": "3"}}'
    collector.answers = [(200, {}, text if "json" in protocol else message.SerializeToString())]
    router = traced(mock("both", says(b"ok")), otel={"EXPORTER_OTLP_PROTOCOL": protocol})
    chat(router)
    wait_for_counts(router, exported=1, dropped=3)


def test_a_reload_turns_tracing_on_and_off_and_a_stop_sends_the_rest(fleet, mock, collector):
    worker = mock("both", says(b"ok"))
    router = fleet.router(worker, launcher=variables(BSP_SCHEDULE_DELAY=600_000))
    on = fleet.config(worker, tracing={"otlp_endpoint": collector.url + "/v1/traces"})
    for config in [on, fleet.config(worker), on]:
        assert router.reload(config) == "reloaded the config"
        chat(router)
    assert [bool(headers["traceparent"]) for _, headers in worker.heads] == [True, False, True]
    assert router.stop() is None
    assert (len(collector.spans), collector.posts[0][0]) == (8, "/v1/traces")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_real_receiver_accepts_the_spans(fleet, agent_model, protocol):
    rotel = pytest.importorskip("rotel", reason="it has no build for this Python")
    port = free_ports(2)
    command = [Path(rotel.__file__).with_name("rotel-agent"), "start", "--exporter", "blackhole"]
    command += ["--otlp-http-endpoint", f"127.0.0.1:{port}", "--debug-log", "traces"]
    command += [
        "--otlp-grpc-endpoint",
        f"127.0.0.1:{port + 1}",
        "--debug-log-verbosity",
        "detailed",
    ]
    receiver = Process(command, fleet.next_path("rotel.log"))
    fleet.processes.append(receiver)

    fleet.model = agent_model
    endpoint = f"http://127.0.0.1:{port}"
    launcher = variables(EXPORTER_OTLP_ENDPOINT=endpoint, EXPORTER_OTLP_PROTOCOL=protocol)
    router = scripted.start_pair(fleet, launcher=launcher)
    body = chat_body("Three cities", tools=scripted.TOOLS, max_tokens=500, stream=True)
    assert fetch_text(chat_url(router), body, parent())[0] == 200
    wait_for_counts(router, exported=5, dropped=0)
    receiver.wait_for_line("decode", seconds=20)
    for text in [TRACE, PARENT, "chat m", "gen_ai.usage.reasoning.output_tokens", "tool_calls"]:
        assert text in receiver.log()
