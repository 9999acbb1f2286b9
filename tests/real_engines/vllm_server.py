"""vLLM's own server as a child process, with a stub in place of the model.

The environment is a venv with `vllm` from PyPI, and `nixl` for NixlConnector. No GPU is needed.
The stub in vllm_stub/ follows the worker interface of vLLM 0.36.0.
"""

import contextlib
import json
import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.fleet import Process, free_ports, wait_for
from harness.http import fetch_text

STUB = Path(__file__).resolve().parent / "vllm_stub"
CONNECTOR = Path(__file__).resolve().parents[2] / "src" / "connectors" / "vllm"
KV_ROLES = {"prefill": "kv_producer", "decode": "kv_consumer", "both": "kv_both"}

# What vLLM needs to know about a model whose folder has only a tokenizer.
SMALL_LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
}

ENVIRONMENT = {
    "PYTHONPATH": f"{STUB}:{CONNECTOR}",
    # Nothing is sent anywhere, and every socket is on the loopback interface.
    "VLLM_NO_USAGE_STATS": 1,
    "HF_HUB_OFFLINE": 1,
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NIXL_SIDE_CHANNEL_HOST": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "UCX_NET_DEVICES": "lo",
    "UCX_TLS": "tcp,self",
    # Imports are most of the time that a start takes: fork, and keep the bytecode.
    "VLLM_WORKER_MULTIPROC_METHOD": "fork",
    "PYTHONDONTWRITEBYTECODE": "",
    "OMP_NUM_THREADS": 1,
}


def complete_model(folder: Path) -> None:
    """Adds what `transformers` needs to a test model that may be only a tokenizer."""
    names = ["config.json", "tokenizer_config.json", "tokenizer.json"]
    files = {name: json.loads((folder / name).read_text()) for name in names}
    if "architectures" not in files["config.json"]:
        files["config.json"] |= SMALL_LLAMA
    files["tokenizer_config.json"].setdefault("tokenizer_class", "PreTrainedTokenizerFast")
    for step in ("pre_tokenizer", "decoder"):
        if files["tokenizer.json"][step]["type"] == "ByteLevel":
            files["tokenizer.json"][step].setdefault("trim_offsets", True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def copy_model(source: Path, target: Path) -> None:
    """A copy without the weights."""
    skipped = shutil.ignore_patterns("*.safetensors", ".*")
    shutil.copytree(
        source, target, ignore=skipped, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    complete_model(target)


class VllmServer(Process):
    """Serves the model as "m". The constructor returns at once: call `wait_until_up`.

    `flags` come last, so they override the launcher's. `loras` are names of adapters to serve.
    `connector` has further keys for `--kv-transfer-config`, which names NixlConnector by default.
    A `both` server has a connector only if it is given one.
    """

    engine = "vllm"

    def __init__(
        self,
        env_dir: Path,
        model_dir: Path,
        role: str,
        log_path: Path,
        *,
        ranks: int = 1,
        flags: Sequence[object] = (),
        loras: Sequence[str] = (),
        connector: Mapping[str, Any] | None = None,
        environment: Mapping[str, object] | None = None,
    ) -> None:
        port = free_ports(1)
        # Each rank adds its number to these.
        events, replay, side_channel = (free_ports(ranks) for _ in range(3))
        self.role = role
        self.url = f"http://127.0.0.1:{port}"
        self.settings = {
            "kv_events": f"tcp://127.0.0.1:{events}",
            "kv_replay": f"tcp://127.0.0.1:{replay}",
        }

        folder = log_path.resolve().with_suffix(".files")
        folder.mkdir(exist_ok=True)
        copy_model(model_dir, folder / "model")
        self._delay_file = folder / "step_delay"
        self.set_step_delay(0)
        self._journal = folder / "journal"
        self._journal.touch()

        events_config = {
            "enable_kv_cache_events": True,
            # vLLM binds only an endpoint with "*" or "::" in it. This is 127.0.0.1.
            "endpoint": f"tcp://[::ffff:127.0.0.1]:{events}",
            "replay_endpoint": self.settings["kv_replay"],
        }
        command: list[object] = [
            # NixlConnector refuses a peer whose model path differs, so the path is relative.
            *(env_dir.resolve() / "bin" / "vllm", "serve", "model"),
            *("--served-model-name", "m", "--host", "127.0.0.1", "--port", port),
            *("--data-parallel-size", ranks, "--api-server-count", 1),
            *("--distributed-executor-backend", "uni"),
            *("--block-size", 16, "--dtype", "float32", "--enforce-eager"),
            *("--enable-scale-out", "--enable-prompt-tokens-details"),
            *("--kv-events-config", json.dumps(events_config)),
        ]
        if role != "both" or connector:
            transfer_config = {
                "kv_connector": "NixlConnector",
                "kv_role": KV_ROLES[role],
                "kv_buffer_device": "cpu",
                **(connector or {}),
            }
            command += ["--kv-transfer-config", json.dumps(transfer_config)]
        if loras:
            command += ["--enable-lora", "--max-loras", len(loras), "--lora-modules"]
            command += [f"{name}={folder / name}" for name in loras]

        variables = {
            **ENVIRONMENT,
            "PYTHONPYCACHEPREFIX": env_dir.resolve() / "pycache",
            "VLLM_NIXL_SIDE_CHANNEL_PORT": side_channel,
            "STUB_STEP_DELAY_FILE": self._delay_file,
            "STUB_JOURNAL": self._journal,
            **(environment or {}),
        }
        assignments = [f"{name}={value}" for name, value in variables.items()]
        super().__init__(["env", "-C", folder, *assignments, *command, *flags], log_path)

    def wait_until_up(self, seconds: float = 600) -> None:
        def healthy() -> bool:
            with contextlib.suppress(ConnectionError):
                return fetch_text(self.url + "/health")[0] == 200
            return False

        self.wait_for_line("Application startup complete", seconds)
        wait_for(healthy, f"{self.url} to be healthy")

    def set_step_delay(self, seconds: float) -> None:
        """From now on each step of each rank takes this long. A step makes one token a request."""
        draft = self._delay_file.with_suffix(".new")
        draft.write_text(str(seconds))
        draft.replace(self._delay_file)

    def computed(self) -> list[tuple[int, int]]:
        """Each run of positions that the model has computed, as a start and an end, in order."""
        lines = [line.split() for line in self._journal.read_text().splitlines()]
        return [(int(start), int(end)) for _, start, end in lines]

    def metric(self, name: str, label: str = "") -> float:
        """The sum of the series of that name whose labels contain `label`."""
        lines = fetch_text(self.url + "/metrics")[1].splitlines()
        series = [line for line in lines if line.startswith(f"vllm:{name}{{") and label in line]
        if not series:
            raise KeyError(name)
        return sum(float(line.split()[-1]) for line in series)

    def is_idle(self) -> bool:
        """By its own account, it runs nothing and holds no block for anyone."""
        gauges = ["kv_cache_usage_perc", "num_requests_running", "num_requests_waiting"]
        return not any(map(self.metric, gauges))

    def kill(self) -> None:
        self._kill_group()
        super().kill()

    def stop(self) -> str | None:
        if self._killed:
            return None
        crash = super().stop()
        self._kill_group()
        return crash

    def _kill_group(self) -> None:
        """The engines are processes of their own, in the server's group."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
