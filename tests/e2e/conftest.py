import contextlib
import subprocess

import pytest

import scripted
import tiny_model
from harness.fleet import BUILD, DEMO_MODEL, IS_SANITIZED, Fleet, Process, wait_for
from mock_pooling import MockPoolingVllm
from mock_trtllm import MockTrtllm
from mock_vision import MockVisionVllm
from mock_vllm import MockVllm
from mock_worker import MockWorker


@pytest.fixture(scope="session")
def text_model(tmp_path_factory):
    return tiny_model.write_text_files(tmp_path_factory.mktemp("model"))


@contextlib.contextmanager
def audited_fleet(directory, model):
    """Whatever a test did, no load stays booked, no page leaks and no process crashes."""
    with contextlib.closing(Fleet(directory, model)) as fleet:
        yield fleet
        fleet.wait_until_idle()


@pytest.fixture
def fleet(tmp_path, text_model):
    with audited_fleet(tmp_path, text_model) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def router(tmp_path_factory, text_model):
    """In front of instant workers, for tests that leave them as they were."""
    with audited_fleet(tmp_path_factory.mktemp("fleet"), text_model) as fleet:
        prefill = fleet.worker("prefill", "--sim-instant", "--ranks", 2)
        yield fleet.router(prefill, fleet.worker("decode", "--sim-instant"))


@pytest.fixture(scope="session")
def agent_model(tmp_path_factory):
    return scripted.write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def agent(tmp_path_factory, agent_model):
    """A router whose workers think and call tools by scripted.SCRIPT."""
    with audited_fleet(tmp_path_factory.mktemp("fleet"), agent_model) as fleet:
        yield scripted.start_pair(fleet)


@pytest.fixture
def mock():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(MockWorker(*args, **kwargs))


@pytest.fixture
def engine():
    """Starts a mock of one of these kinds. Whatever a test did, no cache stays pinned."""
    pinned = {}
    kinds = {
        "vllm": MockVllm,
        "trtllm": MockTrtllm,
        "vision": MockVisionVllm,
        "pooling": MockPoolingVllm,
    }
    with contextlib.ExitStack() as stack:
        yield lambda kind, role, **traits: stack.enter_context(kinds[kind](role, pinned, **traits))
        wait_for(lambda: not pinned, "prefill's caches to be released")


@pytest.fixture
def serve(fleet):
    """Starts a router, and waits until it will get the first events of these mocks."""

    def start(*workers, **settings):
        router = fleet.router(*workers, **settings)
        for worker in workers:
            worker.wait_for_subscribers()
        return router

    return start


@pytest.fixture
def key_file(tmp_path):
    def write(name):
        path = tmp_path / f"{name}.key"
        path.write_text(f"secret-of-{name}\n")
        return str(path)

    return write


@pytest.fixture
def tenant(key_file):
    return lambda name, **limits: {"name": name, "key_file": key_file(name), **limits}


@pytest.fixture
def certify(tmp_path):
    """Makes a certificate, self-signed unless it has an issuer, as the config's `tls` names one."""

    def make(name, subject="IP:127.0.0.1", issuer=None):
        files = {
            part: str(tmp_path / f"{name}.{part}") for part in ["certificate_file", "key_file"]
        }
        command = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048"]
        command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName={subject}"]
        command += ["-out", files["certificate_file"], "-keyout", files["key_file"]]
        if issuer:
            command += ["-CA", issuer["certificate_file"], "-CAkey", issuer["key_file"]]
        subprocess.run(command, check=True, capture_output=True)
        return files

    return make


@pytest.fixture(scope="session")
def unsanitized():
    """For tests of memory, of which a sanitizer takes much and keeps more."""
    if IS_SANITIZED:
        pytest.skip("a sanitizer's own memory would be measured")


@pytest.fixture(scope="session")
def llama():
    check = [BUILD / "baton-worker", "--check-llama"]
    answer = subprocess.run(check, capture_output=True, text=True, check=True).stdout.strip()
    if answer != "ok":
        pytest.skip(answer)


@pytest.fixture(scope="session")
def demo_model(llama, tmp_path_factory):
    """The id of the real model, once it is in the user's cache."""
    command = [BUILD / "baton-worker", "--model", DEMO_MODEL, "--port", 0]
    worker = Process(command, tmp_path_factory.mktemp("download") / "log")
    try:
        worker.wait_for_line(r"^http://", seconds=1800)
    except RuntimeError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(f"{DEMO_MODEL} cannot be had: {error}")
    finally:
        worker.stop()
    return DEMO_MODEL
