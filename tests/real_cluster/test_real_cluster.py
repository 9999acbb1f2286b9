"""Workers from a real API server. See docs/kubernetes.md."""

import contextlib
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from client import HAND_OFFS, chat, chat_body, chat_url
from harness.fleet import wait_for
from harness.http import fetch
from pods import REVISION, as_in_a_pod, entries, pod_of, port_of, serving, with_kubeconfig
from real_cluster.idle_engines import IdleEngines
from steady_load import SteadyLoad

POOL_GROUP = "inference.networking.k8s.io"
PRE_STOP_SECONDS = 2


@pytest.fixture
def in_a_pod(cluster, tmp_path):
    token = cluster.make_account("baton")
    cluster.grant("baton", {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]})
    return as_in_a_pod(tmp_path, cluster, token)


@pytest.mark.parametrize("revisions", [("", ""), ("old", "new")], ids=["plain", "revisions"])
def test_no_request_fails_in_a_rolling_update(fleet, cluster, in_a_pod, revisions):
    def start(name, role, revision):
        worker = fleet.worker(role, "--sim-decode-step", 0.005)
        cluster.create_pod(pod_of(name, worker, {REVISION: revision}))
        cluster.make_ready(name)
        return worker

    roles = ["prefill", "decode"] * 2
    old = [start(f"old-{n}", role, revisions[0]) for n, role in enumerate(roles)]
    model = {"workers": entries("prefill", "decode")} | HAND_OFFS
    # A retry would hide a request that went to a pod which has gone.
    router = fleet.router(model=model, launcher=in_a_pod, retries={"attempts": 0})
    with SteadyLoad(router.url) as load:
        for number, worker in enumerate(old):
            if number == len(old) // 2:
                cluster.process.kill()
                before = len(load.served)
                cluster.start()
                while_away = len(load.served) - before
            start(f"new-{number}", worker.role, revisions[1])
            cluster.terminate(f"old-{number}")
            time.sleep(PRE_STOP_SECONDS)
            worker.kill()
            cluster.remove(f"old-{number}")
        load.wait_for_more()
    print(f"\n{len(load.served)} requests, {while_away} while the API server was away; none failed")
    assert while_away > 0
    assert serving(router) == {f"new-{number}" for number in range(len(old))}


def test_a_new_pod_serves_within_a_second(fleet, cluster, in_a_pod):
    worker = fleet.worker("both", "--sim-instant")
    router = fleet.router(model={"workers": entries("both")}, launcher=in_a_pod)
    delays = []
    for name in (f"pod-{number}" for number in range(20)):
        cluster.create_pod(pod_of(name, worker))
        wait_for(lambda: not router.is_ready(), "the last pod to leave")
        start = time.monotonic()
        cluster.make_ready(name)
        wait_for(lambda: fetch(chat_url(router), chat_body())[0] == 200, "a reply")
        delays.append(time.monotonic() - start)
        cluster.terminate(name)
    print(f"\nready to a reply: median {statistics.median(delays):.3f} s, most {max(delays):.3f} s")
    assert max(delays) < 1


def test_the_rules_that_baton_names_are_enough_for_a_pool(fleet, cluster, tmp_path):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": POOL_GROUP, "scope": "Namespaced", "versions": [version]}
    spec["names"] = {"plural": "inferencepools", "kind": "InferencePool"}
    metadata = {"name": f"inferencepools.{POOL_GROUP}"}
    metadata["annotations"] = {"api-approved.kubernetes.io": "unapproved, for a test"}
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    cluster.call("POST", definitions, {"metadata": metadata, "spec": spec})

    workers = [fleet.worker("both", "--sim-instant") for _ in range(2)]
    cluster.create_pod({"name": "pod", "labels": {"a": "b", "llm-d.ai/engine-type": "sglang"}})
    cluster.make_ready("pod")
    launcher = with_kubeconfig(tmp_path, cluster, {"token": cluster.make_account("baton")})
    router = fleet.router(model={"workers": [{"kubernetes": {"pool": "p"}}]}, launcher=launcher)

    def grant_what_is_named(resource):
        line = router.wait_for_line(rf"^.*status 403.*\"{resource}\".*\n", seconds=30)[0]
        cluster.grant("baton", yaml.safe_load(re.search("with the rule (.*)", line)[1]))

    grant_what_is_named("inferencepools")
    router.wait_for_line("has no such InferencePool", seconds=30)
    pools = f"/apis/{POOL_GROUP}/v1/namespaces/llm/inferencepools"
    ports = [{"number": port_of(worker)} for worker in workers]
    pool = {"apiVersion": f"{POOL_GROUP}/v1", "kind": "InferencePool", "metadata": {"name": "p"}}
    pool["spec"] = {"selector": {"matchLabels": {"a": "b"}}, "targetPorts": ports}
    cluster.call("POST", pools, pool)
    grant_what_is_named("pods")
    wait_for(lambda: router.states() == {w.url: "up" for w in workers}, "both ports")
    cluster.call("PATCH", pools + "/p", {"spec": {"targetPorts": ports[1:]}})
    wait_for(lambda: router.states() == {workers[1].url: "up"}, "the pool's change")
    assert chat(router)["choices"]


def cpu_seconds(process):
    tasks = Path(f"/proc/{process.popen.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def test_a_thousand_idle_pods_cost_little(fleet, cluster, in_a_pod):
    def add(host):
        cluster.create_pod({"name": host, "labels": {"app": "llm", "role": "both"}})
        cluster.make_ready(host, host)

    with contextlib.closing(IdleEngines(1000)) as engines:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add, engines.hosts))
        model = {"workers": entries("both", port=engines.port)}
        router = fleet.router(model=model, launcher=in_a_pod)
        assert sum(worker["up"] and worker["kv_events"] for worker in router.workers()) == 1000
        # Long enough for every pod's probe, and for a watch to end.
        seconds, cpu, probes = 100, cpu_seconds(router), engines.probes
        time.sleep(seconds)
        share = (cpu_seconds(router) - cpu) / seconds
        print(f"\n{share:.2%} of a core, {engines.probes - probes} probes in {seconds} s")
        print(f"{router.memory() / 2**20:.0f} MiB")
        cluster.create_pod(pod_of("late", fleet.worker("both", "--sim-instant")))
        start = time.monotonic()
        cluster.make_ready("late")
        wait_for(lambda: len(serving(router)) == 1001, "one more pod to serve")
        delay = time.monotonic() - start
        print(f"one more pod is in service after {delay:.3f} s")
        assert delay < 1
        assert share < 0.01
