"""The tarball, on a host that has nothing but a C library."""

import functools
import os
import re
import shutil
import ssl
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import tiny_model
from client import chat
from harness.fleet import ROOT

GLIBC = r"lib(c|dl|m|pthread|resolv|rt)\.so|ld-linux"
DEBIANS_AUTHORITIES = "etc/ssl/certs/ca-certificates.crt"
RED_HATS_AUTHORITIES = "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def prefix(packages, tmp_path_factory):
    [tarball] = packages.glob("baton-*.tar.gz")
    folder = tmp_path_factory.mktemp("root") / "any folder"
    shutil.unpack_archive(tarball, folder)
    return folder


@pytest.fixture(scope="module")
def binaries(prefix):
    files = [*prefix.glob("bin/*"), *prefix.glob("lib/**/lib*.so*")]
    return [file for file in files if not file.is_symlink()]


def test_it_needs_only_glibc_2_28(prefix, binaries):
    own = {file.name for file in prefix.glob("lib/baton/*")}
    assert "libllama.so.0" in own
    for binary in binaries:
        headers = output_of("objdump", "-p", binary)
        for name in re.findall(r"NEEDED +(\S+)", headers):
            assert name in own or re.match(GLIBC, name), binary
        assert all(int(minor) <= 28 for minor in re.findall(r"GLIBC_2\.(\d+)", headers)), binary


def test_nothing_is_looked_for_in_the_builders_folders(binaries):
    for binary in binaries:
        assert not re.search(
            rb"/build/toolchain/(?!include|bin/\.\.)|\.cache/baton/", binary.read_bytes()
        ), binary
        assert str(ROOT) not in output_of("objdump", "-p", binary)


def test_the_demo_runs_real_weights(prefix, fleet, tmp_path):
    command = [prefix / "bin/baton", "demo", "--model", fleet.model, "--port", 0]
    demo = fleet.start_router(*command, env={"HOME": tmp_path})
    demo.url = demo.wait_for_line(r"OpenAI base URL: (\S+)/v1\n")[1]
    assert "llama.cpp uses" in demo.log()
    assert chat(demo, model=str(fleet.model))["usage"]["completion_tokens"] > 0


@pytest.fixture(scope="module")
def bare_root(prefix):
    """The folder above the prefix, with the host's C library in it."""
    if os.geteuid() != 0:
        pytest.skip("only root can enter another root")
    for library in re.findall(r"\s(/\S+) \(", output_of("ldd", prefix / "bin/baton")):
        if re.match(GLIBC, Path(library).name):
            (copy := prefix.parent / library.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)
    return prefix.parent


@pytest.fixture
def hub(tmp_path):
    """Its URL, and its self-signed certificate."""
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    command = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "rsa:2048",
        "-subj",
        "/CN=hub",
        "-addext",
    ]
    output_of(*command, "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    tiny_model.write_with_weights(tmp_path / "hub/org/tiny/resolve/main", "llama")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "hub")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}", certificate
        server.shutdown()


@pytest.mark.parametrize("place", [DEBIANS_AUTHORITIES, RED_HATS_AUTHORITIES, None])
def test_a_download_trusts_the_hosts_authorities(prefix, bare_root, hub, place):
    url, certificate = hub
    for folder in ["etc", "cache"]:
        shutil.rmtree(bare_root / folder, ignore_errors=True)
    if place:
        (bare_root / place).parent.mkdir(parents=True)
        shutil.copy(certificate, bare_root / place)
    # The loader would ask /proc where the program is.
    programs = f"/{prefix.name}/bin"
    environment = {"HF_ENDPOINT": url, "BATON_CACHE_DIR": "/cache", "LD_ORIGIN_PATH": programs}
    command = [shutil.which("chroot"), bare_root, f"{programs}/baton", "tokenize"]
    result = subprocess.run(
        [*command, "--model", "org/tiny"], input="", capture_output=True, text=True, env=environment
    )
    assert (result.returncode == 0) == bool(place), result.stderr
    assert place or "this host has no certificate authorities" in result.stderr
