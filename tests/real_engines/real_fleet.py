"""The servers that the tests and the recorder run against, for either engine."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

import tiny_model
from harness.http import fetch_ok
from real_engines.sglang_server import SglangServer
from real_engines.vllm_server import VllmServer

ENVIRONMENT_SETTINGS = {"sglang": "BATON_SGLANG_ENV", "vllm": "BATON_VLLM_ENV"}
ADAPTER = "sql"
API_KEY, ADMIN_KEY = "the-api-key", "the-admin-key"


def environment(engine):
    folder = os.environ.get(ENVIRONMENT_SETTINGS[engine])
    return Path(folder) if folder else None


def write_adapter(folder):
    """Random LoRA weights for the tiny model."""
    folder.mkdir()
    config = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": ["q_proj", "v_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    shapes = {}
    for layer in range(2):
        for module, width in [("q_proj", 64), ("v_proj", 32)]:
            name = f"base_model.model.model.layers.{layer}.self_attn.{module}"
            shapes |= {f"{name}.lora_A.weight": [8, 64], f"{name}.lora_B.weight": [width, 8]}
    tiny_model.write_safetensors(folder / "adapter_model.safetensors", shapes, "F32")
    return folder


class RealFleet(contextlib.ExitStack):
    """`both` and `prefill` have two ranks. `variant` is a `both` worker set up the other way.

    On SGLang it has pages of 1 token, incremental frames and two keys. On vLLM it has a key and
    no token route, and takes no ids with a chat.
    """

    def __init__(self, engine, folder):
        super().__init__()
        self.engine, self.folder = engine, folder
        self.model = tiny_model.write_with_weights(folder / "model", "llama")
        self.both = self.start("both", "both", 2, has_adapter=True)
        self.prefill = self.start("prefill", "prefill", 2)
        self.decode = self.start("decode", "decode", 1)

        flags = ["--api-key", API_KEY, "--no-enable-scale-out"]
        keys = {"api_key_file": API_KEY}
        if engine == "sglang":
            flags[2:] = ["--admin-api-key", ADMIN_KEY, "--page-size", 1]
            flags.append("--incremental-streaming-output")
            keys["admin_key_file"] = ADMIN_KEY
        self.variant = self.start("variant", "both", 1, flags)
        for setting, key in keys.items():
            (folder / setting).write_text(key)
            self.variant.settings[setting] = str(folder / setting)

    def __enter__(self):
        try:
            for server in (self.both, self.prefill, self.decode, self.variant):
                server.wait_until_up()
        except BaseException:
            self.close()
            raise
        return self

    def start(self, name, role, ranks, flags=(), has_adapter=False):
        basics = environment(self.engine), self.model, role, self.folder / f"{name}.log"
        if self.engine == "vllm":
            flags = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes", *flags]
            flags += ["--enable-prompt-token-ids"] if name == "both" else []
            loras = [ADAPTER] if has_adapter else []
            server = VllmServer(*basics, ranks=ranks, flags=flags, loras=loras)
            # baton is to find the event ports by itself.
            server.settings = {}
        else:
            flags = ["--enable-cache-report", "--tool-call-parser", "llama3", *flags]
            if has_adapter:
                paths = f"{ADAPTER}={write_adapter(self.folder / ADAPTER)}"
                flags += ["--enable-lora", "--lora-paths", paths, "--lora-backend", "torch_native"]
            server = SglangServer(*basics, ranks=ranks, flags=flags)
        self.callback(server.stop)
        return server

    def is_idle(self, server):
        """By the engine's own account, it runs nothing and holds no cache for anyone."""
        if self.engine == "sglang":
            loads = fetch_ok(server.url + "/v1/loads")["loads"]
            keys = ["num_running_reqs", "num_waiting_reqs", "num_used_tokens"]
            return not any(load[key] for load in loads for key in keys)
        return server.is_idle()


def download(model, folder):
    """Its files, in a folder of their own."""
    python = (environment("sglang") or environment("vllm")) / "bin/python"
    script = (
        "import sys, huggingface_hub as hub; hub.snapshot_download(sys.argv[1], "
        "local_dir=sys.argv[2], allow_patterns=['*.json', '*.txt', 'model.safetensors'])"
    )
    subprocess.run([python, "-c", script, model, folder], check=True)
    return folder


def run_client(name, given, *arguments, variables=None):
    """What a function of clients.py returns."""
    if "BATON_CLIENTS_ENV" not in os.environ:
        pytest.skip("BATON_CLIENTS_ENV names no environment")
    script = Path(__file__).with_name("clients.py")
    command = [Path(os.environ["BATON_CLIENTS_ENV"], "bin/python"), script, name, *arguments]
    done = subprocess.run(
        command,
        input=json.dumps(given),
        capture_output=True,
        text=True,
        env=os.environ | {"HF_HUB_OFFLINE": "1"} | (variables or {}),
    )
    if done.returncode != 0:
        raise RuntimeError(done.stderr[-3000:])
    return json.loads(done.stdout.splitlines()[-1])
