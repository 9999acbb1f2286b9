"""The connector's wheel, as pip installs it."""

import os
import re
import subprocess
import sys

import pytest

from harness.fleet import ROOT


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(packages):
    [wheel] = packages.glob("baton_vllm-*.whl")
    return wheel


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    output_of(sys.executable, "-m", "pip", "install", "--no-index", "--target", site, wheel)
    return site


@pytest.fixture(scope="module")
def library(site):
    return site / "baton_vllm/libbaton_kv.so.1"


def test_the_connector_loads_its_own_library(site, library):
    script = (
        "from baton_vllm import library, settings;"
        "library.Library(settings.Settings().library);"
        "print(open('/proc/self/maps').read())"
    )
    assert str(library) in output_of(sys.executable, "-c", script, env={"PYTHONPATH": site})


def test_the_tag_covers_every_symbol_that_the_library_needs(wheel, library):
    promised = int(re.search(r"py3-none-manylinux_2_(\d+)_x86_64", wheel.name)[1])
    needed = re.findall(r"GLIBC_2\.(\d+)", output_of("objdump", "-T", library))
    assert max(map(int, needed)) <= promised <= 28


def test_it_shares_no_symbol_with_an_engines_libstdcxx_or_openssl(library):
    for line in output_of("objdump", "-T", library).splitlines()[4:]:
        if "*UND*" not in line:
            assert not line or "BATON_KV_" in line
        elif "GLIBC_" not in line:
            assert " w " in line  # the compiler's optional hooks


def test_the_connectors_own_tests_pass_on_it_beside_pythons_openssl(library):
    environment = os.environ | {"BATON_BUILD_DIR": str(library.parent)}
    tests = ROOT / "tests/e2e/connector/test_mover.py"
    # That one needs a build folder's compiler.
    command = [sys.executable, "-m", "pytest", "-q", tests, "-k", "not structs_are_the_headers"]
    assert " passed" in output_of(*command, env=environment)
