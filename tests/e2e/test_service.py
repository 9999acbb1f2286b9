"""baton as systemd sees it: stopping, notifications, sockets, credentials and logs."""

import contextlib
import ctypes
import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from client import chat, chat_body, chat_url, connect, deltas, key, program, start_chat, text_of
from harness.fleet import BUILD, ROOT, free_ports, wait_for
from harness.http import fetch
from mock_worker import hangs, refuses, says
from steady_load import SteadyLoad


def start(fleet, config, *flags, launcher=(), **options):
    path = fleet.next_path("baton.yaml")
    path.write_text(json.dumps(config))
    command = [*launcher, BUILD / "baton", "serve", "--config", path, *flags]
    return fleet.start_router(*command, **options)


def test_sigterm_fails_readiness_serves_latecomers_and_lets_200_streams_finish(fleet, engine):
    worker = engine("vllm", "both")
    router = fleet.router(worker, timeouts={"grace": "2s"})
    worker.later_gate.clear()
    with contextlib.ExitStack() as stack:
        idle = stack.enter_context(connect(router))
        idle.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        assert b" 200 " in idle.recv(4096)
        calls = [
            stack.enter_context(start_chat(router, stream=True, max_tokens=7)) for _ in range(200)
        ]
        wait_for(lambda: worker.waiting == 200, "the streams to begin", seconds=120)
        router.popen.terminate()
        wait_for(lambda: not router.is_ready(), "readiness to fail")
        with start_chat(router, max_tokens=1) as late:
            assert late.response.status == 200
            assert late.response.getheader("Connection") == "close"
        assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            connect(router)
        worker.later_gate.set()
        assert {"".join(deltas(call.events())) for call in calls} == {"one two"}
    assert router.popen.wait(20) == 0


@pytest.mark.parametrize("hurry", [False, True])
def test_a_stream_gets_an_error_at_the_deadline_or_at_a_second_signal(fleet, mock, hurry):
    def stalls(leg):
        leg.begin()
        leg.write(leg.frame(b"a"))
        leg.run_until_aborted()

    worker = mock("both", stalls)
    router = fleet.router(worker, timeouts={"grace": "1ms", "drain": "1h" if hurry else "300ms"})
    with start_chat(router, stream=True) as call:
        assert call.response.status == 200
        router.popen.terminate()
        if hurry:
            router.wait_for_line("draining")
            router.popen.terminate()
        *_, last = call.events()
    assert "shutting down" in last["error"]["message"]
    assert router.popen.wait(20) == 0
    assert len(worker.aborted) == 1


def test_sigterm_during_the_start_ends_it_cleanly(fleet, tmp_path):
    os.mkfifo(path := tmp_path / "slow.yaml")
    router = fleet.start_router(BUILD / "baton", "serve", "--config", path)
    with path.open("w"):
        router.popen.terminate()
        assert router.popen.wait(20) == 0


def test_a_start_that_may_work_later_does_not_exit_as_a_wrong_config(fleet, mock, tmp_path):
    worker = mock("both", hangs)
    closed_hub = {"HF_ENDPOINT": f"http://127.0.0.1:{free_ports()}", "BATON_CACHE_DIR": tmp_path}
    for config in [
        fleet.config(worker, model={"path": "some/model"}),
        fleet.config(worker, listen=worker.url.removeprefix("http://")),
    ]:
        router = start(fleet, config, env=closed_hub)
        fleet.processes.remove(router)
        assert router.popen.wait(60) == 1


def activated(name, listener):
    """Passes a socket as systemd does."""
    variables = f"LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES={name}"
    script = f'{variables} exec "$@" 3<&{listener.fileno()}-'
    return {"launcher": ["bash", "-c", script, "-"], "pass_fds": [listener.fileno()]}


def test_a_restart_behind_an_inherited_socket_fails_no_request(fleet):
    workers = [fleet.worker(role, "--sim-decode-step", 0.002) for role in ["prefill", "decode"]]
    config = fleet.config(*workers, timeouts={"grace": "1s"})
    with socket.create_server(("127.0.0.1", 0), backlog=100) as listener:
        router = start(fleet, config, **activated("baton.socket", listener))
        with SteadyLoad(f"http://127.0.0.1:{listener.getsockname()[1]}") as load:
            for _ in range(2):
                router.popen.terminate()
                assert router.popen.wait(20) == 0
                router = start(fleet, config, **activated("baton.socket", listener))
                router.wait_until_it_listens()
                load.wait_for_more()


def test_a_socket_named_admin_is_the_admin_port(fleet, mock):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        router = start(fleet, fleet.config(mock("both", hangs)), **activated("admin", listener))
        router.wait_until_it_listens()
        assert router.admin_url == f"http://127.0.0.1:{listener.getsockname()[1]}"
        assert len(router.workers()) == 1


def test_a_passed_socket_must_be_open_and_listen_unless_it_was_meant_for_a_parent(fleet, mock):
    config = fleet.config(mock("both", hangs))
    with socket.socket() as idle:
        missing = {"launcher": ["bash", "-c", 'LISTEN_PID=$$ LISTEN_FDS=900 exec "$@"', "-"]}
        for how, cause in [(activated("a", idle), "one listening TCP"), (missing, "is not open")]:
            router = start(fleet, config, **how)
            fleet.processes.remove(router)
            assert router.popen.wait(20) == 2
            assert cause in router.log()
    start(fleet, config, env={"LISTEN_PID": "1", "LISTEN_FDS": "1"}).wait_until_it_listens()


@pytest.fixture
def await_notice(monkeypatch):
    """Returns the next notification that matches."""
    name = f"baton-test-{os.getpid()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(20)

        def wait(pattern):
            return wait_for(lambda: re.search(pattern, manager.recv(4096).decode()), pattern).string

        yield wait


def test_systemd_is_told_of_each_state(await_notice, fleet, mock):
    worker = mock("both", says(b"ok"))
    router = start(fleet, fleet.config(worker, timeouts={"grace": "1ms", "drain": "5m"}))
    assert "STATUS=Serving: 1 of 1 workers up" in await_notice("READY=1")
    router.wait_until_it_listens()
    assert text_of(chat(router)) == "ok"

    router.reload("models: []")
    assert "MONOTONIC_USEC=" in await_notice("RELOADING=1")
    assert "the last reload failed" in await_notice("READY=1")
    router.popen.terminate()
    assert "EXTEND_TIMEOUT_USEC=310000000" in await_notice("STOPPING=1")
    router.popen.wait(20)


@contextlib.contextmanager
def one_thread_stopped(router, name):
    """By ptrace, which a parent may use on its child."""
    seize, interrupt, detach, all_children = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    threads = Path(f"/proc/{router.popen.pid}/task").iterdir()
    thread = next(int(t.name) for t in threads if (t / "comm").read_text().strip() == name)
    if ptrace(seize, thread, None, None) != 0:
        pytest.skip("ptrace is not allowed here")
    ptrace(interrupt, thread, None, None)
    os.waitpid(thread, all_children)
    try:
        yield
    finally:
        ptrace(detach, thread, None, None)


def test_the_watchdog_starves_while_an_io_thread_is_stuck(monkeypatch, await_notice, fleet, mock):
    monkeypatch.setenv("WATCHDOG_USEC", "400000")
    router = fleet.router(mock("both", hangs))
    await_notice("WATCHDOG=1")
    with one_thread_stopped(router, "io"):
        time.sleep(0.5)
        await_notice("^STATUS=")
        assert not any("WATCHDOG" in await_notice("STATUS=") for _ in range(3))
    await_notice("WATCHDOG=1")


def test_a_key_can_be_a_credential(monkeypatch, fleet, mock, key_file, tmp_path):
    key_file("a")
    config = fleet.config(mock("both", says(b"ok")))
    config["tenants"] = [{"name": "a", "key_file": "credential:a.key"}]
    refused = start(fleet, config)
    assert refused.popen.wait(20) == 2
    assert "LoadCredential=" in refused.log()
    fleet.processes.remove(refused)

    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    router = start(fleet, config)
    router.wait_until_it_listens()
    assert [fetch(chat_url(router), chat_body(), key(name))[0] for name in "ab"] == [200, 401]


def test_the_journal_gets_priorities_and_no_times(fleet, mock):
    script = 'JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$@"'
    router = fleet.router(mock("both", hangs), launcher=["sh", "-c", script, "-"])
    router.reload("")
    assert re.search(r"^<6>listening on .*^<3>the reload failed", router.log(), re.S | re.M)


def test_json_logs_are_an_object_a_line(fleet, mock):
    router = start(fleet, fleet.config(mock("both", refuses), log_requests=True), "--log-json")
    router.wait_until_it_listens()
    router.config_path.write_text('"a\\"\\nb": 1')
    router.popen.send_signal(signal.SIGHUP)
    router.wait_for_line("the reload failed.*\n")
    lines = [json.loads(line) for line in router.log().splitlines()]
    assert all(list(line) == ["time", "level", "message"] for line in lines)
    assert lines[-1]["level"] == "error"
    assert 'a"\nb' in lines[-1]["message"]


def test_systemd_finds_no_fault_in_the_units_and_rates_them_safe(tmp_path):
    def analyze(*arguments):
        command = [program("systemd-analyze"), *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    # It wants the program to be installed.
    for unit in ROOT.glob("packaging/baton.s*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("=baton ", f"={BUILD}/baton "))
    assert analyze("verify", "--man=no", *tmp_path.glob("baton.s*")) == ""
    if "--offline" not in analyze("--help"):
        pytest.skip("systemd rates a unit that is not loaded only from version 250 on")
    report = analyze("security", "--offline=true", tmp_path / "baton.service")
    assert float(re.search(r"exposure level for baton.service: (\S+)", report)[1]) <= 2.0
