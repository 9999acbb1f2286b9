"""Mooncake's and NIXL's TCP transports, on the work that transfer_driver gives ours.

One process writes 1 GiB of shuffled pages into another's over loopback. Only the transfer is timed.
"""

import importlib
import multiprocessing
import os
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Protocol

from bench.measure import spread

np = importlib.import_module("numpy")  # Like the two peers, it is only in their environment.

BYTES = 1 << 30
ROUNDS = 5
LIMIT_SECONDS = 180
PAGE_BYTES = {"mla": 73_728, "mla-fp8": 36_864}


class End(Protocol):
    def card(self) -> Any:
        """What a writer needs to reach this end."""

    def prepare(
        self, card: Any, sources: list[int], targets: list[int], size: int
    ) -> Callable[[], None]:
        """Returns the call that writes the pages at these addresses."""


class Mooncake:
    def __init__(self, address: int, size: int) -> None:
        os.environ.update(MC_FORCE_TCP="1", MC_TCP_BIND_ADDRESS="127.0.0.1", MC_LOG_LEVEL="ERROR")
        os.environ["MC_TCP_ENABLE_CONNECTION_POOL"] = "1"
        self.engine = importlib.import_module("mooncake.engine").TransferEngine()
        self.check(self.engine.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", ""))
        self.check(self.engine.register_memory(address, size))

    @staticmethod
    def check(status: int) -> None:
        if status != 0:
            raise RuntimeError(f"Mooncake gave {status}")

    def card(self) -> Any:
        return f"127.0.0.1:{self.engine.get_rpc_port()}"

    def prepare(
        self, card: Any, sources: list[int], targets: list[int], size: int
    ) -> Callable[[], None]:
        def write() -> None:
            # Its queue refuses more than about 1,000 pieces of 64 KiB.
            for first in range(0, len(sources), 256):
                ours, theirs = sources[first : first + 256], targets[first : first + 256]
                sizes = [size] * len(ours)
                self.check(self.engine.batch_transfer_sync_write(card, ours, theirs, sizes))

        return write


class Nixl:
    def __init__(self, address: int, size: int) -> None:
        os.environ.update(UCX_TLS="tcp", UCX_NET_DEVICES="lo", NIXL_LOG_LEVEL="ERROR")
        api = importlib.import_module("nixl_cu13._api")
        self.agent = api.nixl_agent(str(os.getpid()), api.nixl_agent_config(backends=["UCX"]))
        self.agent.register_memory([(address, size, 0, "")], "DRAM")

    def card(self) -> Any:
        return self.agent.get_agent_metadata()

    def prepare(
        self, card: Any, sources: list[int], targets: list[int], size: int
    ) -> Callable[[], None]:
        peer = self.agent.add_remote_agent(card)
        ours, theirs = (
            self.agent.get_xfer_descs([(address, size, 0) for address in side], "DRAM")
            for side in (sources, targets)
        )
        request = self.agent.initialize_xfer("WRITE", ours, theirs, peer)

        def write() -> None:
            state = self.agent.transfer(request)
            while state == "PROC":
                time.sleep(0.0005)  # Spinning would take a core from the transfer.
                state = self.agent.check_xfer_state(request)
            if state != "DONE":
                raise RuntimeError(f"NIXL gave {state}")

        return write


MakeEnd = Callable[[int, int], End]


def content(size: int) -> Any:
    return np.arange(BYTES // size * size // 8, dtype=np.uint64).reshape(-1, size // 8)


def order(size: int, seed: int) -> Any:
    return np.random.default_rng(seed).permutation(BYTES // size)


def receive(make_end: MakeEnd, size: int, writer: Connection) -> None:
    pool = np.ones_like(content(size))
    end = make_end(pool.ctypes.data, pool.nbytes)
    writer.send((end.card(), pool.ctypes.data))
    writer.recv()
    writer.send(np.array_equal(pool[order(size, 2)], content(size)[order(size, 1)]))
    writer.recv()


def write(make_end: MakeEnd, size: int, receiver: Connection, report: Connection) -> None:
    try:
        pool = content(size)
        end = make_end(pool.ctypes.data, pool.nbytes)
        card, target = receiver.recv()
        sources = (pool.ctypes.data + order(size, 1) * size).tolist()
        move = end.prepare(card, sources, (target + order(size, 2) * size).tolist(), size)
        move()
        rates = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            move()
            rates.append(pool.nbytes / (time.perf_counter() - start) / 1e9)
        receiver.send("check")
        report.send(spread(rates, 2) if receiver.recv() else "its bytes were wrong")
    except (ImportError, RuntimeError) as error:
        report.send(f"it does not run here: {error}")


def measure(make_end: MakeEnd, size: int) -> str:
    near, far = multiprocessing.Pipe()
    result, report = multiprocessing.Pipe()
    processes = [
        multiprocessing.Process(target=receive, args=(make_end, size, far)),
        multiprocessing.Process(target=write, args=(make_end, size, near, report)),
    ]
    for process in processes:
        process.start()
    try:
        return str(result.recv()) if result.poll(LIMIT_SECONDS) else f"over {LIMIT_SECONDS} s"
    finally:
        for process in processes:
            process.kill()
            process.join()


def main() -> None:
    print("\nLayout         Peer's TCP   GB/s", flush=True)
    for layout, size in PAGE_BYTES.items():
        for peer in (Mooncake, Nixl):
            print(f"{layout:<14} {peer.__name__:<12} {measure(peer, size)}", flush=True)


if __name__ == "__main__":
    main()
