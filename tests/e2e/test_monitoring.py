"""Metrics, alert rules, the dashboard and traces."""

import json
import re
import subprocess

import pytest

from client import chat, chat_body, chat_url, key, program, words
from harness.fleet import ROOT, wait_for
from harness.http import fetch, fetch_ok, fetch_text
from mock_worker import says

ALERTS = ROOT / "configs/alerts.yaml"
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def scrape(router):
    wait_for(router.is_idle, "requests to be counted")
    return fetch_text(router.admin_url + "/metrics")[1]


@pytest.fixture
def metrics(fleet, tenant):
    """Of a router with targets and a tenant, since some metrics need those."""
    workers = [fleet.worker(role, "--sim-instant") for role in ["prefill", "decode"]]
    model = {"targets": {"first_token": "2s", "token_gap": "50ms"}}
    router = fleet.router(*workers, model=model, tenants=[tenant("a")])
    for _ in range(2):
        fetch_ok(chat_url(router), chat_body(words(0, 500)), key("a"))
    return scrape(router)


def promtool(*arguments, text=None):
    command = [program("promtool"), *arguments]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def dashboard_panels():
    return json.loads((ROOT / "configs/dashboard.json").read_text())["panels"]


def dashboard_queries():
    return [target["expr"] for panel in dashboard_panels() for target in panel.get("targets", [])]


def test_promtool_accepts_the_metrics_the_alerts_and_the_dashboards_queries(metrics, tmp_path):
    assert promtool("check", "metrics", text=metrics) == ""
    queries = [query.replace("$__rate_interval", "5m") for query in dashboard_queries()]
    rules = [{"record": f"query{i}", "expr": query} for i, query in enumerate(queries)]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    assert promtool("check", "rules", ALERTS, tmp_path / "rules").count("SUCCESS") == 2


def steady(name, values, **labels):
    """A series with a sample a minute. A number is a counter's growth in each."""
    pairs = ",".join(f'{label}="{value}"' for label, value in labels.items())
    values = values if isinstance(values, str) else f"0+{values}x60"
    return {"series": f"baton_{name}{{{pairs}}}", "values": values}


def outcomes(name, other, **labels):
    return [steady(name, 80, outcome="ok", **labels), steady(name, 20, outcome=other, **labels)]


def first_tokens(met, missed):
    labels = {"model": "m", "target": "first_token"}
    name = "target_requests_total"
    return [steady(name, met, met="true", **labels), steady(name, missed, met="false", **labels)]


def prefill_workers(desired, *up):
    """As two routers in front of the same workers report them. Each desires its own part."""
    series = []
    for instance in "ab":
        labels = {"model": "m", "role": "prefill", "instance": instance}
        series.append(steady("desired_workers", f"{desired / 2}x60", **labels))
        series += [steady("worker_up", f"{v}x60", worker=i, **labels) for i, v in enumerate(up)]
    return series


# An alert, series that raise it, its labels and summary then, and series that must not raise it.
ALERT_CASES = [
    (
        "BatonRequestsFail",
        outcomes("requests_total", "upstream", model="m"),
        {"model": "m", "severity": "critical"},
        "20% of the requests for m fail",
        [outcomes("requests_total", "invalid", model="m")],
    ),
    (
        "BatonTargetMissed",
        first_tokens(90, 10),
        {"model": "m", "target": "first_token", "severity": "critical"},
        "10% of the requests for m miss the target first_token; the status page says why",
        # Few misses, few requests, no requests, and a recovery.
        [first_tokens(*pair) for pair in [(96, 4), (1, 0.1), (0, 0), (90, "0+50x30 1500x30")]],
    ),
    (
        "BatonNeedsMoreWorkers",
        prefill_workers(3, 1, 1, 0),
        {"model": "m", "role": "prefill", "severity": "warning"},
        "m needs 1 more of its prefill workers; /sizing gives the cause",
        [prefill_workers(2, 1, 1), prefill_workers(1, 1, 1)],
    ),
    (
        "BatonNeedsMoreWorkers",
        prefill_workers(2),
        {"model": "m", "role": "prefill", "severity": "warning"},
        "m needs 2 more of its prefill workers; /sizing gives the cause",
        [prefill_workers(0)],
    ),
    (
        "BatonTenantIsLimited",
        outcomes("tenant_requests_total", "rate_limited", tenant="t"),
        {"tenant": "t", "severity": "info"},
        "20% of the requests of t are over its limits",
        [outcomes("tenant_requests_total", "cancelled", tenant="t")],
    ),
    (
        "BatonKeysAreRefused",
        [steady("http_responses_total", 60, status=401)],
        {"severity": "info"},
        "Clients keep sending a wrong key, or none",
        [[steady("http_responses_total", n, status=status)] for n, status in [(1, 401), (60, 400)]],
    ),
    (
        "BatonLogLinesDropped",
        [steady("dropped_log_lines_total", "0x35 7x25", instance="a")],
        {"instance": "a", "severity": "warning"},
        "The reader of a's log is too slow; a bill from the log would be short",
        [[steady("dropped_log_lines_total", "0x5 7x55", instance="a")]],
    ),
    (
        "BatonSpansDropped",
        [steady("dropped_spans_total", 5, instance="a")],
        {"instance": "a", "severity": "info"},
        "The collector of a's spans is slow, away, or rejects them",
        [[steady("dropped_spans_total", "0x37 7x23", instance="a")]],
    ),
    (
        "BatonRecordingIsIncomplete",
        outcomes("recorded_requests_total", "failed", instance="a"),
        {"instance": "a", "severity": "info"},
        "a leaves requests out of its recording; check the disk",
        [outcomes("recorded_requests_total", "written", instance="a")],
    ),
]


@pytest.mark.parametrize("case", ALERT_CASES, ids=lambda case: case[0])
def test_an_alert_fires_for_its_cause_and_not_for_what_resembles_it(tmp_path, case):
    name, cause, labels, summary, harmless = case

    def after_40_minutes(series, alerts):
        check = {"eval_time": "40m", "alertname": name, "exp_alerts": alerts}
        return {"interval": "1m", "input_series": series, "alert_rule_test": [check]}

    alert = {"exp_labels": labels, "exp_annotations": {"summary": summary}}
    tests = [after_40_minutes(cause, [alert]), *(after_40_minutes(each, []) for each in harmless)]
    (tmp_path / "test").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    assert "SUCCESS" in promtool("test", "rules", tmp_path / "test")


def test_the_dashboards_panels_do_not_overlap():
    panels = dashboard_panels()
    cells = [
        (x, y)
        for box in (panel["gridPos"] for panel in panels)
        for x in range(box["x"], box["x"] + box["w"])
        for y in range(box["y"], box["y"] + box["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert len({panel["id"] for panel in panels}) == len(panels)


def test_whatever_is_watched_is_exported_and_whatever_is_exported_is_documented(metrics):
    page = [path.read_text() for path in (ROOT / "src/admin/status_page").glob("*.js")]
    watched = set(
        re.findall(r"baton_\w+", " ".join([*dashboard_queries(), ALERTS.read_text(), *page]))
    )
    documented = set(re.findall(r"baton_\w+", (ROOT / "docs/monitoring.md").read_text()))
    only_sometimes = {
        "baton_desired_workers",
        "baton_recorded_requests_total",
        "baton_retries_total",
        "baton_shared_limits_up",
    }
    assert watched - set(re.findall(r"baton_\w+", metrics)) <= only_sometimes
    assert set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE)) | only_sometimes <= documented


def test_clients_cannot_add_series(router):
    def ask(number):
        fetch(chat_url(router), chat_body(model=f"model{number}"))
        fetch(f"{router.url}/path{number}")
        chat(router, user=f"user{number}", cache_salt=f"salt{number}")

    # These make the series of every way that a prompt can take.
    for _ in range(2):
        chat(router, words(0, 500))
    ask(0)
    before = len(scrape(router).splitlines())
    for number in range(1, 20):
        ask(number)
    assert len(scrape(router).splitlines()) == before


def test_every_gap_and_phase_is_counted(fleet):
    router = fleet.router(fleet.worker("both", "--sim-decode-step", 0.02))
    chat(router, max_tokens=11)
    wait_for(router.is_idle, "the request to be counted")
    assert router.metric("baton_token_gap_seconds_count") == 10
    assert router.metric("baton_phase_seconds_count") == 4
    decode = router.metric("baton_phase_seconds_sum", '"decode"')
    assert 0 < router.metric("baton_token_gap_seconds_sum") <= decode


@pytest.mark.parametrize(("sent", "passed"), [(TRACE, TRACE), (TRACE + "x", None), ("", None)])
@pytest.mark.parametrize("kind", ["sglang", "vllm", "trtllm"])
def test_a_valid_traceparent_reaches_both_legs(fleet, mock, engine, kind, sent, passed):
    workers = [
        mock(role, says(b"ok")) if kind == "sglang" else engine(kind, role)
        for role in ["prefill", "decode"]
    ]
    fetch_ok(chat_url(fleet.router(*workers)), chat_body(), {"traceparent": sent})
    wait_for(lambda: all(worker.heads for worker in workers), "both legs")
    assert [worker.heads[0][1]["traceparent"] for worker in workers] == [passed, passed]
