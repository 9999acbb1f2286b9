"""Workers and routers as child processes."""

import contextlib
import json
import os
import random
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from harness.http import fetch, fetch_ok, fetch_text

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BATON_BUILD_DIR", ROOT / "build"))
IS_SANITIZED = BUILD.name in ("asan", "tsan")
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Every process that is started from here ends at a broken invariant, which fails its test.
os.environ["BATON_FATAL_INVARIANTS"] = "1"

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 20) -> T:
    """The first value of `condition` that is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.01)
    return value


_reserved_ports: set[int] = set()


def free_ports(count: int = 1) -> int:
    """The first of `count` free ports in a row.

    An engine binds them many seconds later, so they lie below those that the kernel hands out.
    """
    while True:
        first = random.SystemRandom().randrange(20000, 32000)
        ports = range(first, first + count)
        if _reserved_ports.isdisjoint(ports):
            with contextlib.suppress(OSError):
                for port in ports:
                    socket.create_server(("127.0.0.1", port)).close()
                _reserved_ports.update(ports)
                return first


class Process:
    """A program whose output goes to a log file."""

    stop_signal = signal.SIGTERM

    def __init__(self, command: Sequence[object], log_path: Path, **options: Any) -> None:
        self._log_path = log_path
        self._killed = False
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                [str(part) for part in command], stdout=log, stderr=log, process_group=0, **options
            )

    def log(self) -> str:
        return self._log_path.read_text()

    def wait_for_line(self, pattern: str, seconds: float = 600) -> re.Match[str]:
        def search() -> re.Match[str] | None:
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.log(), re.MULTILINE)
            if ended and not match:
                raise RuntimeError(f"it ended with {self.popen.returncode}:\n{self.log()}")
            return match

        return wait_for(search, f"a line like {pattern}", seconds)

    @property
    def alive(self) -> bool:
        return self.popen.poll() is None

    def memory(self, field: str = "VmRSS") -> int:
        """In bytes. VmHWM is the peak."""
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return int(status.split(field + ":")[1].split()[0]) * 1024

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        self.popen.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.popen.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._killed = True
        self.popen.kill()
        self.popen.wait()

    def stop(self) -> str | None:
        """Asks it to end at once. Returns its log if it had crashed, or did not end cleanly."""
        self.popen.send_signal(self.stop_signal)
        try:
            self.popen.wait(20)
        except subprocess.TimeoutExpired:
            self.popen.kill()
        clean = self.popen.wait() == 0 or self._killed
        return None if clean else f"{self.popen.args!r} gave {self.popen.returncode}:\n{self.log()}"


class Backend(Protocol):
    url: str
    role: str
    engine: str
    settings: dict[str, Any]  # further keys for its entry in the config


class Worker(Process):
    def __init__(self, role: str, flags: Sequence[object], log_path: Path) -> None:
        super().__init__([BUILD / "baton-worker", "--role", role, *flags], log_path)
        self.role = role
        self.flags: Sequence[object] = ()  # beyond the basic ones
        self.url = ""
        self.engine = "sglang"
        self.settings: dict[str, Any] = {}

    def loads(self) -> list[Any]:
        """One entry a rank."""
        return list(fetch_ok(self.url + "/v1/loads")["loads"])

    def total(self, counter: str) -> int:
        return sum(rank["baton"][counter] for rank in self.loads())

    def is_idle(self) -> bool:
        """No request is left, and every page is free or cached."""
        return all(
            rank["num_running_reqs"] == rank["num_waiting_reqs"] == 0
            and rank["baton"]["pages_free"] + rank["baton"]["pages_cached"]
            == rank["baton"]["pages_total"]
            for rank in self.loads()
        )


class Router(Process):
    stop_signal = signal.SIGINT  # SIGTERM would drain

    def __init__(self, command: Sequence[object], log_path: Path, **options: Any) -> None:
        super().__init__(command, log_path, **options)
        self.url = self.admin_url = ""
        self.admin_headers: dict[str, str] = {}
        self.config_path = log_path.with_suffix(".yaml")

    def wait_until_it_listens(self) -> None:
        line = self.wait_for_line(r'listening on (\S+), admin on ([^\s"]+)["\n]')
        self.url, self.admin_url = line.groups()

    def reload(self, config: dict[str, Any] | str) -> str:
        """Returns what it logs about the outcome."""

        def outcomes() -> list[str]:
            return re.findall(r"(reloaded the config|the reload failed.*)\n", self.log())

        before = len(outcomes())
        self.config_path.write_text(config if isinstance(config, str) else json.dumps(config))
        self.popen.send_signal(signal.SIGHUP)
        return wait_for(lambda: outcomes()[before:], "the reload")[0]

    def ask_admin(self, path: str, body: Any = None) -> Any:
        return fetch_ok(self.admin_url + path, body, self.admin_headers)

    def workers(self) -> list[Any]:
        return list(self.ask_admin("/workers")["workers"])

    def states(self) -> dict[str, str]:
        return {worker["url"]: worker["state"] for worker in self.workers()}

    def wait_until_all_are_up(self) -> None:
        wait_for(lambda: all(w["up"] for w in self.workers()), "the workers to be up")

    def ranks(self, role: str) -> list[Any]:
        return [rank for w in self.workers() if w["role"] == role for rank in w["ranks"]]

    def is_ready(self) -> bool:
        return fetch(self.url + "/ready")[0] == 200

    def metric(self, name: str, label: str = "") -> float:
        """The sum of the series of that name whose labels contain `label`."""
        lines = fetch_text(self.admin_url + "/metrics", headers=self.admin_headers)[1].splitlines()
        series = [line for line in lines if re.match(rf"{name}[{{ ]", line)]
        if not series:
            raise KeyError(name)
        return sum(float(line.split()[-1]) for line in series if label in line)

    def is_idle(self) -> bool:
        """No request is in flight, and no load is booked."""
        return self.metric("baton_requests_in_flight") == 0 and all(
            rank["requests"] == rank["prefill_tokens"] == rank["decode_tokens"] == 0
            for worker in self.workers()
            for rank in worker["ranks"]
        )


class Fleet:
    """Owns the processes that it starts. Its routers serve `model` under the name "m"."""

    def __init__(self, directory: Path, model: Path | str) -> None:
        self.directory = directory
        self.model = model
        self.processes: list[Process] = []

    def next_path(self, name: str) -> Path:
        return self.directory / f"{len(self.processes)}-{name}"

    def worker(self, role: str, *flags: object, engine: str = "sim", port: int = 0) -> Worker:
        basics = ["--engine", engine, "--model", self.model, "--port", port]
        worker = Worker(role, [*basics, *flags], self.next_path(f"{role}.log"))
        worker.flags = flags
        self.processes.append(worker)
        worker.url = worker.wait_for_line(r"^(http://\S+)\n")[1]
        return worker

    def restart(self, worker: Worker) -> Worker:
        """Starts the successor of one that was killed, on its port."""
        port = int(worker.url.rsplit(":", 1)[1])
        return self.worker(worker.role, *worker.flags, port=port)

    def model_entry(self, name: str, *workers: Backend) -> dict[str, Any]:
        entries = [{"url": w.url, "engine": w.engine, "role": w.role} | w.settings for w in workers]
        return {"name": name, "path": str(self.model), "workers": entries}

    def config(
        self, *workers: Backend, model: dict[str, Any] | None = None, **settings: Any
    ) -> dict[str, Any]:
        """`model` and `settings` are further keys for the model and for the top level."""
        model = self.model_entry("m", *workers) | (model or {})
        ports = {"listen": "127.0.0.1:0", "admin_listen": "127.0.0.1:0"}
        return ports | {"models": [model]} | settings

    def start_router(self, *command: object, **options: Any) -> Router:
        router = Router(command, self.next_path("baton.log"), **options)
        self.processes.append(router)
        return router

    def router(
        self,
        *workers: Backend,
        wait: bool = True,
        launcher: Sequence[str] = (),
        program: Path = BUILD / "baton",
        **settings: Any,
    ) -> Router:
        path = self.next_path("baton.yaml")
        path.write_text(json.dumps(self.config(*workers, **settings)))
        router = self.start_router(*launcher, program, "serve", "--config", path)
        if key_file := settings.get("admin_key_file"):
            router.admin_headers["Authorization"] = f"Bearer {Path(key_file).read_text().strip()}"
        router.wait_until_it_listens()
        if wait:
            router.wait_until_all_are_up()
        return router

    def wait_until_idle(self) -> None:
        for process in self.processes:
            if isinstance(process, Worker | Router) and process.alive:
                wait_for(process.is_idle, f"{process.url} to hold no load and no pages")

    def close(self) -> None:
        crashes = [crash for process in reversed(self.processes) if (crash := process.stop())]
        self.processes.clear()
        if crashes:
            raise RuntimeError("\n".join(crashes))
