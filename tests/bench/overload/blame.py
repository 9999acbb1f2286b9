"""Who is refused, and which workers leave, when workers die or cannot hand over caches."""

import asyncio
import contextlib
import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.overload.setting import CHAT, capped_router, chat, user, write_model
from harness.fleet import Fleet, Router, Worker, wait_for
from harness.load import Reply, post, post_all

FLAGS = ["--sim-decode-step", 0.01, "--sim-prefill-rate", 1e6, "--incremental-streaming-output"]
RESTART_SECONDS = 1
# No single token, or a random reply could hold it, and kill the worker that it is resumed on.
FATAL_CUE = "now crash this worker"


@dataclass
class Outcome:
    innocents: int
    refused: list[Reply]  # of the innocents
    healthy_workers_out: int
    culprit_is_out: bool  # or there is none
    note: str


def request(text: str, tokens: int = 200, **fields: Any) -> dict[str, Any]:
    return chat([user(text)], max_tokens=tokens, **fields)


def outcome_of(
    replies: list[Reply], workers_out: set[str], culprit_is_out: bool = True, note: str = ""
) -> Outcome:
    refused = [reply for reply in replies if reply.text() is None]
    return Outcome(len(replies), refused, len(workers_out), culprit_is_out, note)


@contextlib.contextmanager
def every_moment(step: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(0.02):
            step()

    with ThreadPoolExecutor() as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
    repeating.result()


@contextlib.contextmanager
def workers_seen_out(router: Router) -> Iterator[set[str]]:
    urls: set[str] = set()
    with every_moment(lambda: urls.update(w["url"] for w in router.workers() if not w["up"])):
        yield urls


def running(workers: list[Worker]) -> int:
    return sum(worker.loads()[0]["num_running_reqs"] for worker in workers)


def common_body_at_two_restarts(fleet: Fleet) -> Outcome:
    workers = [fleet.worker("both", *FLAGS) for _ in range(3)]
    router = capped_router(fleet, *workers)
    url, ping = router.url + CHAT, request("ping", 50)
    replies, killed = [], set()
    with workers_seen_out(router) as out, ThreadPoolExecutor() as pool:
        for _ in range(2):
            in_flight = pool.submit(post_all, url, [ping])
            [victim] = wait_for(lambda: [w for w in workers if running([w])], "the ping")
            victim.kill()
            killed.add(victim.url)
            replies += in_flight.result()
            workers[workers.index(victim)] = fleet.restart(victim)
            router.wait_until_all_are_up()
            replies += post_all(url, [ping] * 100)
            time.sleep(3)
    return outcome_of(replies, out - killed)


def host_with_two_workers(fleet: Fleet) -> Outcome:
    workers = [fleet.worker("both", *FLAGS) for _ in range(3)]
    router = capped_router(fleet, *workers)
    bodies = [request(f"Number {number}", n=4) for number in range(20)]
    with workers_seen_out(router) as out, ThreadPoolExecutor() as pool:
        in_flight = pool.submit(post_all, router.url + CHAT, bodies)
        wait_for(lambda: running(workers) == 80, "every choice to run")
        for worker in workers[:2]:
            worker.kill()
        replies = in_flight.result() + post_all(router.url + CHAT, bodies)
    return outcome_of(replies, out & {workers[2].url})


def request_that_kills(fleet: Fleet, worker_count: int, choices: int) -> Outcome:
    script = fleet.directory / "fatal.json"
    script.write_text(json.dumps({FATAL_CUE: None}))
    workers = [fleet.worker("both", *FLAGS, "--sim-script", script) for _ in range(worker_count)]
    router = capped_router(fleet, *workers)
    url = router.url + CHAT
    deaths: Counter[str] = Counter()

    def restart_the_dead() -> None:
        for index, worker in enumerate(workers):
            if not worker.alive:
                worker.kill()
                deaths[worker.url] += 1
                time.sleep(RESTART_SECONDS)
                workers[index] = fleet.restart(worker)

    async def send_all() -> tuple[list[Reply], Reply]:
        innocents = asyncio.gather(*[post(url, request(f"Number {n}")) for n in range(120)])
        await asyncio.sleep(0.5)
        culprits = [await post(url, request(FATAL_CUE, n=choices)) for _ in range(3)]
        return await innocents, culprits[-1]

    with workers_seen_out(router) as out, every_moment(restart_the_dead):
        replies, culprit = asyncio.run(send_all())
        wait_for(lambda: all(worker.alive for worker in workers), "the restarts")
    is_refused = b"request_quarantined" in culprit.body
    return outcome_of(replies, out - set(deaths), is_refused, f"it killed {deaths.total()}")


def wrong_transfer_secret(fleet: Fleet) -> Outcome:
    secret = fleet.directory / "wrong.secret"
    secret.write_text("not the one that the others have")
    broken = fleet.worker("prefill", *FLAGS, "--transfer-secret-file", secret)
    others = [fleet.worker(role, *FLAGS) for role in ["prefill", "decode", "decode"]]
    router = capped_router(fleet, broken, *others, model={"routing": {"local_prefill_tokens": 0}})
    with workers_seen_out(router) as out:
        bodies = [request(f"{number} " * 100, 5) for number in range(300)]
        replies = post_all(router.url + CHAT, bodies, 8)
    retries = router.metric("baton_retries_total")
    return outcome_of(replies, out - {broken.url}, broken.url in out, f"{retries:.0f} retries")


SCENES: dict[str, Callable[[Fleet], Outcome]] = {
    "a common body is in flight at two restarts": common_body_at_two_restarts,
    "a host with two of three workers dies": host_with_two_workers,
    "a request kills workers, of 3": lambda fleet: request_that_kills(fleet, 3, 1),
    "a request of 16 choices kills workers, of 8": lambda fleet: request_that_kills(fleet, 8, 16),
    "a prefill worker has a wrong secret": wrong_transfer_secret,
}


def run(fleet: Fleet, data: Path) -> None:
    print(f"\n{'Blame':46} innocents refused, healthy workers out")
    fleet.model = write_model(data, fleet.directory / "model", "qwen3", "Qwen-Qwen3-0.6B", 4096)
    for title, scene in SCENES.items():
        with contextlib.closing(fleet):
            outcome = scene(fleet)
        print(f"{title:46} {len(outcome.refused)} of {outcome.innocents},", end=" ")
        stays = "" if outcome.culprit_is_out else "THE CULPRIT STAYS "
        print(f"{outcome.healthy_workers_out}  {stays}{outcome.note}", flush=True)
