"""A real kube-apiserver and etcd on loopback. No kubelet runs, so tests write pods' status."""

import contextlib
import http.client
import json
import secrets
import ssl
import subprocess

from harness.fleet import Process, free_ports, wait_for
from pods import pod_status

PODS = "/api/v1/namespaces/llm/pods"
RBAC = "/apis/rbac.authorization.k8s.io/v1/namespaces/llm"


def install(prefix):
    if not (prefix / "bin/helm").exists():
        packages = ["kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm", "etcd"]
        command = ["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", *packages]
        subprocess.run(command, check=True, timeout=1800)
    return prefix / "bin"


class ApiServer:
    def __init__(self, programs, directory):
        self.programs, self.directory = programs, directory
        self.port = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.authority = directory / "certs/apiserver.crt"
        self.admin_token = secrets.token_hex()
        (directory / "tokens.csv").write_text(f"{self.admin_token},admin,1,system:masters\n")
        make_key = ["openssl", "genrsa", "-out", directory / "accounts.key", "2048"]
        subprocess.run(make_key, check=True, capture_output=True)
        self.store, peers = (f"http://127.0.0.1:{self.port + n}" for n in [1, 2])
        command = [programs / "etcd", "--data-dir", directory / "etcd"]
        command += ["--listen-client-urls", self.store, "--advertise-client-urls", self.store]
        command += ["--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers]
        command += ["--initial-cluster", f"default={peers}"]
        self.etcd = Process(command, directory / "etcd.log")
        self.process = None

    def start(self):
        key = self.directory / "accounts.key"
        flags = {
            "etcd-servers": self.store,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "cert-dir": self.authority.parent,
            "token-auth-file": self.directory / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "192.0.2.0/24",
            "disable-admission-plugins": "ServiceAccount",
        }
        command = [self.programs / "kube-apiserver", *(f"--{k}={v}" for k, v in flags.items())]
        self.process = Process(command, self.directory / "api-server.log")
        wait_for(self.is_ready, "the API server", seconds=120)

    def close(self):
        for process in [self.process, self.etcd]:
            if process:
                process.kill()

    def is_ready(self):
        with contextlib.suppress(OSError, RuntimeError):
            return self.call("GET", "/readyz") == "ok"

    def call(self, method, path, body=None):
        tls = ssl.create_default_context(cafile=self.authority)
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=tls, timeout=60)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.admin_token}", "Content-Type": kind}
        with contextlib.closing(connection):
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path} answered {response.status}: {text}")
        return json.loads(text) if text.startswith("{") else text

    def make_account(self, name):
        """Returns a token of it."""
        accounts = "/api/v1/namespaces/llm/serviceaccounts"
        self.call("POST", accounts, {"metadata": {"name": name}})
        return self.call("POST", f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]

    def grant(self, account, rule):
        metadata = {"name": f"{account}-{rule['resources'][0]}"}
        self.call("POST", RBAC + "/roles", {"metadata": metadata, "rules": [rule]})
        binding = {"metadata": metadata, "roleRef": {"kind": "Role", **metadata}}
        binding["subjects"] = [{"kind": "ServiceAccount", "name": account, "namespace": "llm"}]
        self.call("POST", RBAC + "/rolebindings", binding)

    def create_pod(self, metadata):
        # With a node, a pod that is deleted stays as terminating.
        spec = {"nodeName": "node", "containers": [{"name": "engine", "image": "none"}]}
        self.call("POST", PODS, {"metadata": metadata, "spec": spec})

    def make_ready(self, name, ip="127.0.0.1"):
        self.call("PATCH", f"{PODS}/{name}/status", {"status": pod_status(ip)})

    def terminate(self, name):
        self.call("DELETE", f"{PODS}/{name}")

    def remove(self, name):
        self.call("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")
