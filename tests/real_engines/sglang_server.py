"""SGLang's own server as a child process, running a small model in plain torch on the CPU.

sglang_stub/install.sh makes the environment. Only the compiled kernels are replaced.
Everything listens on 127.0.0.1, except Mooncake's two ports for each prefill or decode rank.
"""

import contextlib
import json
import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.fleet import Process, free_ports

STUB = Path(__file__).resolve().parent / "sglang_stub"

ENVIRONMENT = {
    "PYTHONPATH": STUB,
    "PYTHONUNBUFFERED": 1,
    "SGLANG_USE_CPU_ENGINE": 1,
    "SGLANG_EXTERNAL_MODEL_PACKAGE": "few_models",
    # SIGTERM does not wait for running requests.
    "SGLANG_FORCE_SHUTDOWN": 1,
    "OMP_NUM_THREADS": 1,
    "TORCHDYNAMO_DISABLE": 1,
    # Nothing is sent anywhere, and peers are reached on the loopback interface.
    "SGLANG_HOST_IP": "127.0.0.1",
    "MC_TCP_BIND_ADDRESS": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": 1,
    "no_proxy": "*",
}

# For a folder without weights, which SGLang then makes up.
SMALL_LLAMA = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}


def has_weights(model_dir: Path) -> bool:
    return any(model_dir.glob("*.safetensors"))


def complete_model(source: Path, folder: Path) -> Path:
    """`source` with the keys that Transformers insists on and baton does not."""
    config = json.loads((source / "config.json").read_text())
    if not has_weights(source):
        kept = ["vocab_size", "max_position_embeddings", "eos_token_id"]
        config = {key: config[key] for key in kept if key in config} | SMALL_LLAMA
    config.setdefault("architectures", [config["model_type"].capitalize() + "ForCausalLM"])

    tokenizer = json.loads((source / "tokenizer.json").read_text())
    for stage in tokenizer["pre_tokenizer"], tokenizer["decoder"]:
        if stage and stage.get("type") == "ByteLevel":
            stage.setdefault("trim_offsets", True)

    # Without a class, Transformers would build the tokenizer that goes with the model type.
    tokenizer_config = json.loads((source / "tokenizer_config.json").read_text())
    tokenizer_config.setdefault("tokenizer_class", "PreTrainedTokenizerFast")

    changed = {
        "config.json": config,
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": tokenizer_config,
    }
    folder.mkdir()
    for path in source.iterdir():
        if path.name in changed:
            (folder / path.name).write_text(json.dumps(changed[path.name]))
        else:
            (folder / path.name).symlink_to(path.resolve())
    return folder


class SglangServer(Process):
    """Serves `model_dir` as "m". `role` is both, prefill or decode. `flags` beat the defaults."""

    engine = "sglang"

    def __init__(
        self,
        env_dir: Path | str,
        model_dir: Path | str,
        role: str,
        log_path: Path,
        *,
        ranks: int = 1,
        flags: Sequence[object] = (),
        port: int = 0,
        event_format: str = "default",
        environment: Mapping[str, object] | None = None,
    ) -> None:
        port = port or free_ports()
        self.url = f"http://127.0.0.1:{port}"
        self.role = role
        self.settings: dict[str, Any] = {}

        model = complete_model(Path(model_dir), log_path.with_suffix(".model"))
        events = {
            "publisher": "zmq",
            "bind": True,
            "format": event_format,
            "endpoint": f"tcp://127.0.0.1:{free_ports(ranks)}",
            "replay_endpoint": f"tcp://127.0.0.1:{free_ports(ranks)}",
        }
        options = {
            "model-path": model,
            "load-format": "auto" if has_weights(model) else "dummy",
            "served-model-name": "m",
            "host": "127.0.0.1",
            "port": port,
            "device": "cpu",
            "dtype": "float32",
            "attention-backend": "torch_native",
            "dp-size": ranks,
            "page-size": 16,
            "max-total-tokens": 16384,
            "max-running-requests": 32,
            "kv-events-config": json.dumps(events),
        }
        if role != "both":
            options |= {
                "disaggregation-mode": role,
                "disaggregation-transfer-backend": "mooncake_tcp",
                "disaggregation-bootstrap-port": free_ports(),
                # The default needs memory that CUDA has pinned.
                "disaggregation-decode-retraction-backup": "cpu_tensor",
            }
        command = [
            "env",
            *(f"{name}={value}" for name, value in {**ENVIRONMENT, **(environment or {})}.items()),
            f"SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE=file://{model.resolve()}/rendezvous",
            # SGLang wants a list of cores for each rank, and ignores it without its kernels.
            "SGLANG_CPU_OMP_THREADS_BIND=" + "|".join("0" * ranks),
            Path(env_dir) / "bin" / "python",
            STUB / "serve.py",
            *(f"--{name}={value}" for name, value in options.items()),
            "--sleep-on-idle",
            *flags,
        ]
        super().__init__(command, log_path)

    def wait_until_up(self, seconds: float = 600) -> None:
        self.wait_for_line("The server is fired up", seconds)

    def kill(self) -> None:
        if self.alive:
            self._kill_group()
        super().kill()

    def stop(self) -> str | None:
        was_alive = self.alive
        crash = super().stop()
        if was_alive:
            self._kill_group()
        return crash

    def _kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
