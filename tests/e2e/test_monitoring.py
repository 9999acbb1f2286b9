"""Metrics, alert rules, the dashboard and traces."""

import json
import re
import subprocess

import pytest

from client import chat, chat_body, chat_url, program, words
from harness.fleet import ROOT, wait_for
from harness.http import fetch, fetch_ok, fetch_text
from mock_worker import says

ALERTS = ROOT / "configs/alerts.yaml"
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def scrape(router):
    wait_for(router.is_idle, "requests to be counted")
    return fetch_text(router.admin_url + "/metrics")[1]


@pytest.fixture(scope="module")
def metrics(router):
    for _ in range(2):
        chat(router, words(0, 500))
    return scrape(router)


def promtool(*arguments, text=None):
    command = [program("promtool"), *arguments]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def dashboard_queries():
    panels = json.loads((ROOT / "configs/dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def test_promtool_accepts_the_metrics_the_alerts_and_the_dashboards_queries(metrics, tmp_path):
    assert promtool("check", "metrics", text=metrics) == ""
    queries = [query.replace("$__rate_interval", "5m") for query in dashboard_queries()]
    rules = [{"record": f"query{i}", "expr": query} for i, query in enumerate(queries)]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    assert promtool("check", "rules", ALERTS, tmp_path / "rules").count("SUCCESS") == 2


def test_an_alert_fires_for_our_faults_and_not_for_a_clients(tmp_path):
    def case(outcome, alerts):
        series = [
            {"series": f'baton_requests_total{{model="m",outcome="{name}"}}', "values": values}
            for name, values in [("ok", "0+90x20"), (outcome, "0+10x20")]
        ]
        check = {"eval_time": "15m", "alertname": "BatonRequestsFail", "exp_alerts": alerts}
        return {"interval": "1m", "input_series": series, "alert_rule_test": [check]}

    alert = {
        "exp_labels": {"model": "m", "severity": "critical"},
        "exp_annotations": {"summary": "10% of the requests for m fail"},
    }
    cases = [case("upstream", [alert]), case("invalid", [])]
    (tmp_path / "test").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    assert "SUCCESS" in promtool("test", "rules", tmp_path / "test")


def test_whatever_is_watched_is_exported_and_whatever_is_exported_is_documented(metrics):
    page = (ROOT / "src/admin/status_page/page.js").read_text()
    watched = set(
        re.findall(r"baton_\w+", " ".join([*dashboard_queries(), ALERTS.read_text(), page]))
    )
    only_sometimes = {"baton_retries_total", "baton_shared_limits_up"}
    assert watched - set(re.findall(r"baton_\w+", metrics)) <= only_sometimes
    documented = set(re.findall(r"baton_\w+", (ROOT / "docs/monitoring.md").read_text()))
    assert set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE)) <= documented


def test_clients_cannot_add_series(router, metrics):
    def ask(number):
        fetch(chat_url(router), chat_body(model=f"model{number}"))
        fetch(f"{router.url}/path{number}")
        chat(router, user=f"user{number}", cache_salt=f"salt{number}")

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
