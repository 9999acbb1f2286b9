"""Workers from a mock of Kubernetes. tests/real_cluster has the real API server."""

import json
import ssl
import subprocess

import pytest

from client import HAND_OFFS, chat, chat_body, chat_url, deltas, start_chat, text_of
from harness.fleet import BUILD, wait_for
from harness.http import fetch
from mock_kubernetes import MockKubernetes
from mock_worker import says
from pods import (
    NO_CLUSTER,
    REVISION,
    as_in_a_pod,
    encoded,
    entries,
    pod_of,
    port_of,
    serving,
    with_kubeconfig,
)
from steady_load import SteadyLoad


@pytest.fixture
def cluster(certify):
    with MockKubernetes(**certify("api")) as server:
        yield server


@pytest.fixture
def outside(cluster, tmp_path):
    return with_kubeconfig(tmp_path, cluster, {"token": cluster.token})


def wait_until_serving(router, *pods):
    wait_for(lambda: serving(router) == set(pods), f"just {pods} to serve")


def test_a_pod_serves_once_ready_and_is_drained_when_it_terminates(fleet, engine, cluster, outside):
    old, new = engine("vllm", "both"), engine("vllm", "both")
    cluster.put(pod_of("old", old))
    cluster.put(pod_of("new", new), ready=False)
    cluster.put(pod_of("follower", new, {"leaderworkerset.sigs.k8s.io/worker-index": "1"}))
    workers = [entries("both")[0] | {"engine": "vllm"}]
    router = fleet.router(model={"workers": workers}, launcher=outside)
    assert router.states() == {old.url: "up"}
    assert router.workers()[0]["origin"] == "kubernetes"

    old.later_gate.clear()
    with start_chat(router, stream=True, max_tokens=7) as call:
        wait_for(lambda: old.waiting, "the stream to begin")
        cluster.put(pod_of("new", new))
        cluster.terminate(pod_of("old", old))
        wait_for(lambda: router.states() == {old.url: "draining", new.url: "up"}, "the drain")
        old.later_gate.set()
        assert "".join(deltas(call.events())) == "one two"
    wait_for(lambda: router.states() == {new.url: "up"}, "the old pod to leave")
    cluster.put(pod_of("new", new), kind="DELETED")
    wait_for(lambda: not router.is_ready(), "the last pod to leave")


@pytest.mark.parametrize("told_by", ["label", "image", "flags"])
def test_a_pair_never_crosses_revisions(fleet, cluster, outside, told_by):
    workers, pods = {}, {}
    for name in ["prefill-1", "decode-1", "prefill-2", "decode-2"]:
        role, revision = name.split("-")
        workers[name] = fleet.worker(role, "--sim-instant")
        pods[name] = pod_of(name, workers[name], {REVISION: revision} if told_by == "label" else {})
        # Otherwise each role may have an image of its own.
        pods[name]["image"] = f"engine:{revision if told_by == 'image' else role}"
        weights = revision if told_by == "flags" else "1"
        pods[name]["args"] = ["--disaggregation-mode", role, "--model-path", f"/models/{weights}"]
        cluster.put(pods[name], ready=name != "prefill-2")
    model = {"workers": entries("prefill", "decode")} | HAND_OFFS
    router = fleet.router(model=model, launcher=outside)

    def routed():
        return {w["pod"]: w["ranks"][0]["routed"] for w in router.workers()}

    for number in range(6):
        chat(router, f"{number}")
    assert routed() == {"prefill-1": 6, "decode-1": 6, "decode-2": 0}
    with SteadyLoad(router.url) as load:
        cluster.put(pods["prefill-2"])
        cluster.terminate(pods["decode-1"])
        wait_until_serving(router, "prefill-1", "prefill-2", "decode-2")
        before = routed()["prefill-1"]
        load.wait_for_more()
    assert routed()["prefill-1"] == before
    assert routed()["prefill-2"] == routed()["decode-2"] > 0


def test_after_a_reload_to_a_selector_that_finds_nothing_the_old_one_is_followed(
    fleet, mock, cluster, outside
):
    old, new = (pod_of(name, mock("both", says(name.encode()))) for name in ["old", "new"])
    cluster.put(old)
    router = fleet.router(model={"workers": entries("both")}, launcher=outside)
    other = {"workers": entries("both", selector="app=other")}
    assert router.reload(fleet.config(model=other)) == "reloaded the config"
    cluster.put(new)
    cluster.terminate(old)
    wait_until_serving(router, "new")
    cluster.put(pod_of("other", mock("both", says(b"ok")), {"app": "other"}))
    wait_until_serving(router, "other")


def test_the_last_pods_serve_until_the_server_is_back(fleet, mock, cluster, tmp_path):
    old, new = (pod_of(name, mock("both", says(name.encode()))) for name in ["old", "new"])
    cluster.put(old)
    launcher = as_in_a_pod(tmp_path, cluster, cluster.token)
    router = fleet.router(model={"workers": entries("both")}, launcher=launcher)
    cluster.token = "second-token"
    cluster.expire_watches()
    router.wait_for_line("the last known pods keep serving: .* status 401", seconds=20)
    cluster.put(old, kind="DELETED")
    cluster.put(new)
    assert router.reload(router.config_path.read_text()) == "reloaded the config"
    assert text_of(chat(router)) == "old"

    (tmp_path / "token").write_text(cluster.token)
    wait_until_serving(router, "new")
    assert text_of(chat(router)) == "new"
    assert "-token" not in router.log()


def test_a_pool_gives_the_ports_and_labels_give_the_rest(fleet, mock, cluster, tmp_path):
    servers = [mock("both", says(b"ok")) for _ in range(2)]
    ports = [{"number": port_of(server)} for server in servers]
    cluster.pools["qwen3"] = {
        "spec": {"selector": {"matchLabels": {"a": "b"}}, "targetPorts": ports}
    }
    cluster.put({"name": "two-ports", "labels": {"a": "b", "llm-d.ai/engine-type": "sglang"}})
    cluster.put({"name": "encoder", "labels": {"a": "b", "llm-d.ai/role": "encode"}})
    cluster.put(pod_of("other", mock("both", None)))
    user = {"client-certificate": cluster.authority, "client-key-data": encoded(cluster.key_file)}
    model = {"workers": [{"kubernetes": {"namespace": "llm", "pool": "qwen3"}}]}
    router = fleet.router(model=model, launcher=with_kubeconfig(tmp_path, cluster, user))
    assert router.states() == {server.url: "up" for server in servers}
    assert text_of(chat(router)) == "ok"
    assert router.log().count("pod encoder is left out: its label llm-d.ai/role") == 1


def test_pods_are_called_by_https_if_they_have_the_name(fleet, mock, cluster, outside, certify):
    files, tls = certify("pods", "DNS:llm.example"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(files["certificate_file"], files["key_file"])
    cluster.put(pod_of("pod", mock("both", says(b"ok"), tls)))

    def start(name):
        workers = [entries("both", tls_name=name)[0] | {"ca_file": files["certificate_file"]}]
        return fleet.router(model={"workers": workers}, launcher=outside, wait=False)

    assert text_of(chat(start("llm.example"))) == "ok"
    assert "hostname mismatch" in start("other.example").workers()[0]["down_because"]


def test_selectors_are_flags_too_and_the_pods_tell_their_engine(fleet, engine, cluster, outside):
    for role in ["prefill", "decode"]:
        worker = engine("vllm", role)
        cluster.put(pod_of(role, worker) | ({"annotations": {}} if role == "decode" else {}))
    flags = ["--service-discovery", "--service-discovery-port", port_of(worker)]
    flags += ["--prefill-selector", "app=llm", "role=prefill", "--decode-selector", "role=decode"]
    flags += ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--name", "m"]
    router = fleet.start_router(*outside, BUILD / "baton", "serve", "--model", fleet.model, *flags)
    router.wait_until_it_listens()
    wait_until_serving(router, "prefill", "decode")
    assert text_of(chat(router, max_tokens=3)) == "one"


def test_check_names_what_keeps_it_from_the_pods(fleet, cluster, outside, tmp_path, certify):
    def check(workers, launcher=outside):
        path = tmp_path / "check.yaml"
        path.write_text(json.dumps(fleet.config(model={"workers": workers})))
        command = [*launcher, BUILD / "baton", "check", "--config", path]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 1, result.stderr
        return " ".join(result.stdout.split())

    pods, pool = entries("both"), [{"kubernetes": {"pool": "qwen3"}}]
    assert "not in a pod, and KUBECONFIG is not set" in check(pods, NO_CLUSTER)
    assert "pods app=llm,role=both: no pod matches" in check(pods)
    assert "the namespace llm has no such InferencePool" in check(pool)
    cluster.refusals = {"watch": 403, "get": 403}
    assert '{apiGroups: [""], resources: ["pods"], verbs: ["list", "watch"]}' in check(pods)
    assert 'resources: ["inferencepools"], verbs: ["get"]}' in check(pool)
    cluster.authority = certify("other")["certificate_file"]
    assert "TLS: self-signed" in check(pods, as_in_a_pod(tmp_path, cluster, cluster.token))


def test_among_many_pods_only_those_with_requests_are_probed_often(fleet, mock, cluster, outside):
    def is_slow(leg):
        leg.begin()
        probes = leg.server.probes
        wait_for(lambda: leg.server.probes >= probes + 2, "two probes", seconds=10)
        leg.end(b"ok")

    servers = [mock("both", is_slow) for _ in range(50)]
    ports = ",".join(str(port_of(server)) for server in servers)
    cluster.put(pod_of("wide", servers[0]) | {"annotations": {"smg.ai/worker-ports": ports}})
    router = fleet.router(model={"workers": entries("both")}, launcher=outside)
    assert fetch(chat_url(router), chat_body())[0] == 200
    busy = next(server for server in servers if server.requests)
    assert busy.probes >= 3
    assert sum(server.probes for server in servers) < len(servers) * (busy.probes - 1)


def test_the_admin_port_takes_no_pods(fleet, mock, key_file):
    router = fleet.router(mock("both", None), admin_key_file=key_file("admin"), launcher=NO_CLUSTER)
    status, reply = fetch(router.admin_url + "/workers", entries("both")[0], router.admin_headers)
    assert (status, reply["error"]["param"]) == (400, "kubernetes")
