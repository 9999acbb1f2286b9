"""The .deb and `cmake --install`, made from the build under test."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

import tiny_model
from client import chat, program, run_baton, text_of
from harness.fleet import BUILD, IS_SANITIZED, ROOT

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="these are never installed")

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def public():
    """A folder that every user can read, as pytest's own are not."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def deb(public):
    program("dpkg-shlibdeps")
    # Stripping and packing are most of the time, and are not ours.
    quick = ["-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none"]
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", public / "package", *quick)
    return next(public.glob("package/*.deb"))


def install(deb, root):
    (root / "var/lib/dpkg").mkdir(parents=True, exist_ok=True)
    force = "--force-depends,not-root,script-chrootless,bad-path"
    run(program("dpkg"), f"--root={root}", "--log=/dev/null", force, "--install", deb)
    return root


@pytest.fixture(scope="module", params=["deb", "cmake"])
def prefix(request, public):
    if request.param == "deb":
        return install(request.getfixturevalue("deb"), public / "root") / "usr"
    run("cmake", "--install", BUILD, "--prefix", public / "local")
    return public / "local"


def test_an_ordinary_user_serves_and_runs_the_demo(prefix, public, fleet):
    model = tiny_model.write_text_files(Path(tempfile.mkdtemp(dir=public)))
    model.chmod(0o755)
    (home := model / "home").mkdir()
    home.chmod(0o777)
    options = NOBODY | {"cwd": "/", "env": {"HOME": home}}
    worker = fleet.worker("both", "--sim-instant")
    ports = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
    flags = ["--model", model, "--name", "m", "--worker", worker.url, *ports]
    router = fleet.start_router(prefix / "bin/baton", "serve", *flags, **options)
    router.wait_until_it_listens()
    assert text_of(chat(router))
    assert run_baton("reload", router.popen.pid).returncode == 0

    flags = ["--model", model, "--port", 0, "--engine", "sim"]
    demo = fleet.start_router(prefix / "bin/baton", "demo", *flags, **options)
    demo.url = demo.wait_for_line(r"OpenAI base URL: (\S+)/v1\n")[1]
    demo.admin_url = demo.wait_for_line(r"Status page: (\S+)/\n")[1]
    assert "timing model" in demo.log()
    assert text_of(chat(demo, model=demo.workers()[0]["model"]))


def test_the_installed_demo_runs_real_weights_on_its_own_llama_cpp(prefix, fleet, llama, tmp_path):
    if Path("/usr/include/llama.h").exists() or Path("/usr/local/include/llama.h").exists():
        pytest.skip("the system's llama.cpp is not installed a second time")
    model = tiny_model.write_with_weights(tmp_path / "model", "llama")
    command = [prefix / "bin/baton", "demo", "--model", model, "--port", 0]
    demo = fleet.start_router(*command, env={"HOME": tmp_path})
    demo.url = demo.wait_for_line(r"OpenAI base URL: (\S+)/v1\n")[1]
    demo.admin_url = demo.wait_for_line(r"Status page: (\S+)/\n")[1]
    assert chat(demo, model=str(model))["usage"]["completion_tokens"] > 0
    pid = demo.popen.pid
    worker, _ = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    assert f"{prefix}/lib/baton/libggml-cpu" in Path(f"/proc/{worker}/maps").read_text()


def test_nothing_installed_needs_the_checkout(prefix):
    for binary in prefix.glob("bin/*"):
        assert str(ROOT) not in run("ldd", binary)
    assert (prefix / "lib/systemd/system/baton.service").is_file()


def test_a_library_is_either_in_the_package_or_among_its_dependencies(deb):
    contents, depends = run("dpkg-deb", "--contents", deb), run("dpkg-deb", "-f", deb, "Depends")
    for file, package in [("libssl.so.3", "libssl3"), ("libzmq.so.5", "libzmq5")]:
        assert (f"/lib/baton/{file}" in contents) != (package in depends)


def test_an_upgrade_keeps_the_operators_config(deb, tmp_path):
    config = install(deb, tmp_path) / "etc/baton/baton.yaml"
    assert config.read_text() == (ROOT / "configs/baton.yaml").read_text()
    config.write_text("edited")
    install(deb, tmp_path)
    assert config.read_text() == "edited"


def test_the_man_page_is_well_formed_and_names_the_flags():
    page = run(program("man"), "--warnings", "-l", ROOT / "packaging/baton.1")
    assert "warning" not in page.split("NAME")[0] + page.splitlines()[-1]
    flags = re.findall(
        r"--[\w-]+", run_baton("serve", "--help").stdout + run_baton("check", "--help").stdout
    )
    assert {flag for flag in flags if flag not in page} <= {"--help"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("baton re", ["reload", "render", "replay"]),
        ("baton check --o", ["--offline"]),
        ("baton-worker --ro", ["--role"]),
    ],
)
def test_the_shell_completes_commands_and_flags(line, words):
    script = f"""source packaging/completion.bash
        COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}
        _baton {BUILD}/{line.split()[0]}
        echo "${{COMPREPLY[@]}}" """
    assert run("bash", "-c", script, cwd=ROOT).split() == words
