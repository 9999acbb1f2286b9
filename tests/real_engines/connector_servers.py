"""The official vLLM's servers with BatonConnector, and requests that go straight to them."""

import contextlib
import random

import pytest

from harness.fleet import BUILD, wait_for
from harness.http import fetch_ok
from real_engines.real_fleet import ENVIRONMENT_SETTINGS, environment
from real_engines.vllm_server import VllmServer

SECRET = "what both sides know"
# With this a pair hands off every request, also one whose prefix decode holds.
NO_DECODE = {"routing": {"prefill_on_decode": False}}


def vllm_environment():
    if not environment("vllm"):
        pytest.skip(f"{ENVIRONMENT_SETTINGS['vllm']} names no environment")
    return environment("vllm")


class ConnectorServers(contextlib.ExitStack):
    """Starts servers of one model, and stops them when it is closed."""

    def __init__(self, model, folder, variables=None):
        super().__init__()
        self.model, self.folder, self.variables = model, folder, variables or {}

    def start(self, name, role, *flags, ranks=1, secret=SECRET, settings=(), policy="fail", **more):
        """Returns at once. `settings` are the connector's, and `more` are environment variables."""
        secret_file = self.folder / f"{name}.secret"
        secret_file.write_text(secret + "\n")
        basics = {"secret_file": str(secret_file), "library": str(BUILD / "libbaton_kv.so.1")}
        connector = {
            "kv_connector": "BatonConnector",
            "kv_connector_module_path": "baton_vllm",
            "kv_load_failure_policy": policy,
            "kv_connector_extra_config": basics | dict(settings),
        }
        server = VllmServer(
            *(vllm_environment(), self.model, role, self.folder / f"{name}.log"),
            ranks=ranks,
            flags=flags,
            connector=None if role == "both" else connector,
            environment=self.variables | more,
        )
        # baton is to find the event ports by itself.
        server.settings = {}
        self.callback(server.stop)
        return server


def up(*servers):
    for server in servers:
        server.wait_until_up()
    return servers


def wait_until_idle(*servers, seconds=20):
    wait_for(lambda: all(s.is_idle() for s in servers), "every block to be free", seconds)


def prompt_of(seed, length):
    """Token ids that share no block with another seed's."""
    return random.Random(seed).choices(range(97, 123), k=length)


def completion(prompt, **fields):
    return {"model": "m", "prompt": prompt, "temperature": 0, "max_tokens": 12, **fields}


def complete(server, prompt, **fields):
    """The reply's text, from an engine or from baton."""
    reply = fetch_ok(server.url + "/v1/completions", completion(prompt, **fields))
    return reply["choices"][0]["text"]


def prefill_only(server, prompt, **fields):
    """The ticket, with no router."""
    body = completion(prompt, max_tokens=1, kv_transfer_params={"do_remote_decode": True}, **fields)
    return fetch_ok(server.url + "/v1/completions", body)["kv_transfer_params"]


def loaded_tokens(server):
    return server.metric("external_prefix_cache_hits_total")


def first_computed(server, ask):
    """What `ask` returns, and the first position that the server computed for it."""
    before = len(server.computed())
    reply = ask()
    return reply, min(start for start, _ in server.computed()[before:])
