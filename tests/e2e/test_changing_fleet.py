"""Workers from the admin port and from DNS, and several routers before one fleet."""

import contextlib
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from client import cached_tokens, chat, deltas, program, run_baton, start_chat, text_of, user, words
from harness import namespace
from harness.fleet import BUILD, Process, wait_for
from harness.http import fetch
from mock_worker import says
from steady_load import SteadyLoad


def entry(worker):
    return {"url": worker.url, "engine": worker.engine, "role": worker.role}


def test_a_worker_is_added_drained_restored_and_removed(fleet, engine, mock, key_file):
    old, new = engine("vllm", "both"), mock("both", says(b"new"))
    router = fleet.router(old, admin_key_file=key_file("admin"))
    old.later_gate.clear()
    with start_chat(router, stream=True, max_tokens=7) as call:
        wait_for(lambda: old.waiting, "the stream to begin")
        router.ask_admin("/workers", entry(new))
        router.wait_until_all_are_up()
        router.ask_admin("/workers/drain", {"url": old.url})
        assert router.states() == {old.url: "draining", new.url: "up"}
        assert {text_of(chat(router)) for _ in range(5)} == {"new"}
        old.later_gate.set()
        assert "".join(deltas(call.events())) == "one two"
    wait_for(lambda: router.states()[old.url] == "drained", "the drain to end")

    router.ask_admin("/workers", {"url": old.url})
    router.wait_until_all_are_up()
    router.ask_admin("/workers/remove", {"url": new.url, "model": "m"})
    wait_for(lambda: router.states() == {old.url: "up"}, "it to leave the list")
    assert text_of(chat(router, max_tokens=3)) == "one"


def test_a_prefill_worker_is_not_drained_until_its_cache_is_fetched(fleet, engine, key_file):
    prefill, decode = engine("vllm", "prefill"), engine("vllm", "decode")
    router = fleet.router(prefill, decode, admin_key_file=key_file("admin"))
    decode.first_gate.clear()
    with start_chat(router) as call:
        wait_for(lambda: decode.waiting and not router.ranks("prefill")[0]["requests"], "decode")
        router.ask_admin("/workers/drain", {"url": prefill.url})
        assert router.states()[prefill.url] == "draining"
        decode.first_gate.set()
        assert call.response.status == 200
    wait_for(lambda: router.states()[prefill.url] == "drained", "the drain to end")


def test_a_stream_leaves_a_removed_worker_that_hangs(fleet, key_file):
    hung, other = (fleet.worker("both", "--sim-decode-step", 0.02) for _ in range(2))
    router = fleet.router(hung, admin_key_file=key_file("admin"), timeouts={"probe": "300ms"})
    with start_chat(router, stream=True, max_tokens=100) as call:
        assert call.response.status == 200
        with hung.frozen():
            router.ask_admin("/workers", entry(other))
            router.ask_admin("/workers/remove", {"url": hung.url})
            assert list(call.events())[-1] == "[DONE]"


def test_adding_a_worker_again_reads_its_key_anew(fleet, engine, mock, key_file):
    listed, added = mock("both", says(b"listed")), engine("vllm", "both")
    router = fleet.router(listed, admin_key_file=key_file("admin"))
    router.ask_admin("/workers/remove", {"url": listed.url})
    for name in "ab":
        added.api_key = f"secret-of-{name}"
        router.ask_admin("/workers", entry(added) | {"api_key_file": key_file(name)})
        router.wait_until_all_are_up()
        assert text_of(chat(router, max_tokens=3)) == "one"


def test_changes_outlast_a_reload(fleet, mock, key_file):
    listed, added = mock("both", says(b"listed")), mock("both", says(b"added"))
    settings = {"admin_key_file": key_file("admin")}
    router = fleet.router(listed, **settings)
    router.ask_admin("/workers", entry(added))
    router.wait_until_all_are_up()
    router.ask_admin("/workers/drain", {"url": listed.url})
    assert router.reload(fleet.config(listed, **settings)) == "reloaded the config"
    assert router.states() == {listed.url: "drained", added.url: "up"}
    assert [worker["origin"] for worker in router.workers()] == ["file", "admin"]


def test_wrong_changes_are_refused_with_the_cause(fleet, mock, key_file):
    worker = mock("both", says(b"ok"))
    keyless = fleet.router(worker)
    status, reply = fetch(keyless.admin_url + "/workers/drain", {"url": worker.url})
    assert status == 403
    assert "admin_key_file" in reply["error"]["message"]

    router = fleet.router(worker, admin_key_file=key_file("admin"))
    assert fetch(router.admin_url + "/workers/drain", {"url": worker.url})[0] == 401
    for path, body, expected, cause in [
        ("/workers", entry(worker), 400, "known already"),
        ("/workers", entry(worker) | {"role": "decoder"}, 400, "expected one of"),
        ("/workers", {"url": "a:1", "role": "both"}, 400, "engine"),
        ("/workers", b"{", 400, "JSON"),
        ("/workers/drain", {}, 400, "url"),
        ("/workers/drain", {"url": "127.0.0.1:1"}, 404, "no worker at"),
        ("/workers/remove", {"url": worker.url, "model": "other"}, 404, "other"),
    ]:
        status, reply = fetch(router.admin_url + path, body, router.admin_headers)
        assert (status, cause in reply["error"]["message"]) == (expected, True), reply
    assert router.states() == keyless.states() == {worker.url: "up"}


class NameServer:
    """dnsmasq, as the only resolver of our own namespaces."""

    def __init__(self, fleet):
        self.hosts, resolver = fleet.directory / "hosts", fleet.directory / "resolv.conf"
        self.hosts.touch()
        resolver.write_text("nameserver 127.0.0.1\noptions timeout:1 attempts:1\n")
        subprocess.run(["mount", "--bind", resolver, "/etc/resolv.conf"], check=True)
        flags = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]
        flags += ["--local=/test/", f"--addn-hosts={self.hosts}"]
        self.process = Process([program("dnsmasq"), *flags], fleet.next_path("dnsmasq.log"))
        fleet.processes.append(self.process)
        self.process.wait_for_line("read .*hosts")

    def publish(self, *hosts):
        self.hosts.write_text("".join(f"{host} prefill.test\n" for host in hosts))
        self.process.popen.send_signal(signal.SIGHUP)


def test_a_dns_name_is_followed_as_it_changes(request, fleet):
    if not namespace.is_inside():
        program("dnsmasq")
        if cause := namespace.why_not():
            pytest.skip(cause)
        this_test = f"{__file__}::{request.node.name}"
        again = [sys.executable, "-m", "pytest", this_test, f"--basetemp={fleet.directory}/inner"]
        assert subprocess.run(namespace.in_own_network(again)).returncode == 0
        return

    hosts = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
    for host in hosts:
        fleet.worker("prefill", "--sim-instant", "--host", host, port=30000)
    decode = fleet.worker("decode", "--sim-decode-step", 0.002)
    names = NameServer(fleet)
    followed = {"url": "prefill.test:30000", "engine": "sglang", "role": "prefill"}
    model = {"workers": [followed | {"follow_dns": True}, entry(decode)]}
    router = fleet.router(model=model, wait=False)
    assert router.metric("baton_model_ready") == 0
    report = run_baton("check", "--config", router.config_path).stdout
    assert "prefill.test does not resolve" in report

    def is_served_by(*hosts):
        prefills = [worker for worker in router.workers() if worker["role"] == "prefill"]
        return {w["url"] for w in prefills} == {f"http://{host}:30000" for host in hosts} and all(
            w["up"] and w["ranks"][0]["indexed_blocks"] for w in prefills
        )

    names.publish(hosts[0])
    wait_for(router.is_ready, "the name to resolve")
    with SteadyLoad(router.url) as load:
        for current in [hosts, hosts[1:], hosts[:1]]:
            names.publish(*current)
            wait_for(lambda: is_served_by(*current), f"{current} to serve")  # noqa: B023
        names.process.kill()
        router.wait_for_line("cannot resolve prefill.test: Temporary failure", seconds=20)
        load.wait_for_more()
        assert is_served_by(hosts[0])


def hit_rate(routers, seed):
    """Of 48 conversations, whose turns go to each router in turn."""

    def converse(number):
        messages, replies = [{"role": "system", "content": words(seed, 200)}], []
        for turn in range(6):
            messages.append(user(words(f"{seed} {number} {turn}", 400)))
            replies.append(chat(routers[(number + turn) % len(routers)], messages, max_tokens=5))
            messages.append({"role": "assistant", "content": "Go on."})
            time.sleep(0.05)  # The other router may read a busy rank's events 40 ms late.
        return replies

    with ThreadPoolExecutor(8) as pool:
        replies = [reply for replies in pool.map(converse, range(48)) for reply in replies]
    return sum(map(cached_tokens, replies)) / sum(r["usage"]["prompt_tokens"] for r in replies)


def test_two_replicas_keep_the_hit_rate_of_one(fleet):
    prefills = [fleet.worker("prefill", "--ranks", 2) for _ in range(2)]
    workers = [*prefills, fleet.worker("decode", "--sim-decode-step", 0.002)]

    def replicas(count, **routing):
        model = {"routing": routing | {"other_routers": count > 1}}
        return [fleet.router(*workers, model=model) for _ in range(count)]

    one, two = hit_rate(replicas(1), seed=1), hit_rate(replicas(2), seed=2)
    blind = hit_rate(replicas(2, policy="round_robin"), seed=3)
    print(f"hit rates: one {one:.3f}, two {two:.3f}, round robin {blind:.3f}")
    assert two >= 0.95 * one > blind


def test_a_replica_avoids_a_worker_that_another_has_loaded(fleet):
    busy, free = (fleet.worker("both", "--sim-decode-step", 0.05) for _ in range(2))
    other = fleet.router(busy)
    router = fleet.router(busy, free, model={"routing": {"other_routers": True}})

    def ranks(field):
        return [rank[field] for rank in router.ranks("both")]

    calls = [start_chat(other, words(seed, 500), max_tokens=3000) for seed in range(6)]
    wait_for(lambda: ranks("other_routers_requests") == [6, 0], "the load to be reported")
    for seed in range(10, 16):
        chat(router, words(seed, 500), max_tokens=1)
    assert ranks("routed") == [0, 6]
    for call in calls:
        call.close()
    wait_for(lambda: ranks("other_routers_requests") == [0, 0], "the load to end")


@pytest.mark.parametrize("under_nohup", [False, True])
def test_a_hangup_stops_a_worker_unless_it_runs_under_nohup(fleet, under_nohup):
    launcher = ["nohup"] if under_nohup else ["env", "--default-signal=HUP"]
    flags = ["--role", "both", "--engine", "sim", "--model", fleet.model, "--port", 0]
    worker = Process([*launcher, BUILD / "baton-worker", *flags], fleet.next_path("worker.log"))
    fleet.processes.append(worker)
    worker.wait_for_line(r"^http://")
    worker.popen.send_signal(signal.SIGHUP)
    with contextlib.suppress(subprocess.TimeoutExpired):
        worker.popen.wait(timeout=0.5 if under_nohup else 20)
    assert worker.popen.returncode == (None if under_nohup else 0)
    worker.kill()
