"""Pods as the API server has them, and routers that look for them."""

import base64
import json
from pathlib import Path
from urllib.parse import urlsplit

REVISION = "disaggregatedset.x-k8s.io/revision"
# A router must see only the cluster that its test has set up.
NO_CLUSTER = ["env", "-u", "KUBECONFIG", "-u", "KUBERNETES_SERVICE_HOST"]


def port_of(server):
    return urlsplit(server.url).port


def pod_status(ip, ready=True):
    condition = {"type": "Ready", "status": str(ready)}
    return {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": [condition]}


def pod_of(name, worker, labels=None):
    """All workers have one address, so the pod tells its port."""
    labels = {"app": "llm", "role": worker.role} | (labels or {})
    annotations = {"smg.ai/worker-ports": str(port_of(worker))}
    return {"name": name, "labels": labels, "annotations": annotations}


def entries(*roles, **query):
    return [
        {"kubernetes": {"selector": f"app=llm,role={role}", "port": 1} | query}
        | {"engine": "sglang", "role": role}
        for role in roles
    ]


def encoded(path):
    return base64.b64encode(Path(path).read_bytes()).decode()


def with_kubeconfig(directory, server, user):
    """What to put before a command. The context's namespace is llm."""
    cluster = {"server": server.url, "certificate-authority-data": encoded(server.authority)}
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u", "namespace": "llm"}}],
        "clusters": [{"name": "k", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    }
    (directory / "kubeconfig").write_text(json.dumps(config))
    return [*NO_CLUSTER, f"KUBECONFIG={directory / 'kubeconfig'}"]


def as_in_a_pod(directory, server, token):
    """Likewise, for a pod in the namespace llm."""
    (directory / "ca.crt").write_text(Path(server.authority).read_text())
    (directory / "namespace").write_text("llm")
    (directory / "token").write_text(token)
    address = ["KUBERNETES_SERVICE_HOST=127.0.0.1", f"KUBERNETES_SERVICE_PORT={port_of(server)}"]
    return [*NO_CLUSTER, *address, f"BATON_SERVICE_ACCOUNT_DIR={directory}"]


def serving(router):
    return {worker["pod"] for worker in router.workers() if worker["state"] == "up"}
