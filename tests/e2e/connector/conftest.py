"""The vLLM connector's modules that need neither vLLM nor torch."""

import contextlib
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from harness.fleet import IS_SANITIZED

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "src" / "connectors" / "vllm"))


@pytest.fixture(scope="module")
def library():
    from baton_vllm.library import Library
    from host_engines import LIBRARY

    if IS_SANITIZED:
        pytest.skip("Python cannot load a library that is built with a sanitizer")
    return Library(LIBRARY)


@pytest.fixture
def start(library):
    from host_engines import OPTIONS, PLAIN

    with contextlib.ExitStack() as stack:
        yield lambda side, shape=PLAIN, **options: stack.enter_context(
            side(library, shape, replace(OPTIONS, **options))
        )
