"""The Helm chart on a real API server. No kubelet runs, so the test starts the pod's command."""

import json
import subprocess

import pytest

from client import chat
from harness.fleet import BUILD, ROOT, wait_for
from pods import as_in_a_pod, pod_of, serving, with_kubeconfig

CHART = ROOT / "packaging/helm/baton"
EXAMPLES = ROOT / "packaging/helm/examples"


@pytest.fixture
def run(cluster, tmp_path):
    as_admin = with_kubeconfig(tmp_path, cluster, {"token": cluster.admin_token})

    def run(program, *arguments):
        command = [*as_admin, f"HOME={tmp_path}", cluster.programs / program, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        assert "Warning" not in result.stderr
        return result.stdout

    return run


def test_the_examples_pass_the_linter_and_a_dry_run(run, tmp_path):
    for engine in ["sglang", "vllm"]:
        values = ["-f", EXAMPLES / f"{engine}-values.yaml", "--set", "secrets={keys}"]
        run("helm", "lint", "--strict", CHART, *values, "--set", "serviceMonitor.enabled=true")
        (tmp_path / "rendered.yaml").write_text(run("helm", "template", "baton", CHART, *values))
        for file in [tmp_path / "rendered.yaml", EXAMPLES / f"{engine}-workers.yaml"]:
            assert "created" in run("kubectl", "apply", "--dry-run=server", "-f", file)


def test_replicas_that_share_a_store_know_their_number(run):
    values = ["-f", EXAMPLES / "sglang-values.yaml", "--set", "replicas=3"]
    values += ["--set", "config.store=redis://cache:6379"]
    values += ["--set-json", 'config.tenants=[{"name": "a", "key_file": "k", "concurrency": 30}]']
    assert '"routers": 3' in run("helm", "template", "baton", CHART, *values)


def test_the_charts_own_account_and_config_find_the_workers(fleet, cluster, run, tmp_path):
    # That makes the server warn of a pod which is not locked down.
    run("kubectl", "label", "namespace", "llm", "pod-security.kubernetes.io/warn=restricted")
    values = EXAMPLES / "sglang-values.yaml"
    run("helm", "install", "baton", CHART, "-f", values, "--set", "secrets={keys}")
    for verb, resource in [("get", "secrets"), ("delete", "pods")]:
        question = ["auth", "can-i", "--list", "--as=system:serviceaccount:llm:baton"]
        rules = [line for line in run("kubectl", *question).splitlines() if resource in line]
        assert not any(verb in rule for rule in rules)

    stored = json.loads(run("kubectl", "get", "configmap", "baton", "-o", "json"))
    config = json.loads(stored["data"]["baton.yaml"])
    config["models"][0] |= {"name": "m", "path": str(fleet.model)}
    config |= dict.fromkeys(["listen", "admin_listen", "metrics_listen"], "127.0.0.1:0")
    (tmp_path / "baton.yaml").write_text(json.dumps(config))
    deployment = json.loads(run("kubectl", "get", "deployment", "baton", "-o", "json"))
    pod = deployment["spec"]["template"]["spec"]
    arguments = [
        tmp_path / "baton.yaml" if argument.endswith("/baton.yaml") else argument
        for argument in pod["containers"][0]["args"]
    ]
    token = run("kubectl", "create", "token", pod["serviceAccountName"]).strip()
    router = fleet.start_router(*as_in_a_pod(tmp_path, cluster, token), BUILD / "baton", *arguments)
    router.wait_until_it_listens()

    for role in ["prefill", "decode"]:
        cluster.create_pod(pod_of(role, fleet.worker(role, "--sim-instant"), {"app": "qwen3"}))
        cluster.make_ready(role)
    wait_for(lambda: serving(router) == {"prefill", "decode"}, "both pods")
    assert chat(router)["usage"]["completion_tokens"] == 20
