import contextlib
import os
from pathlib import Path

import pytest

import tiny_model
from harness.fleet import Fleet


@pytest.fixture(scope="session")
def packages():
    folder = os.environ.get("BATON_PACKAGES")
    if not folder:
        pytest.skip("BATON_PACKAGES names no folder of `./dev package` and `./dev wheel`")
    return Path(folder).resolve()


@pytest.fixture
def fleet(tmp_path):
    model = tiny_model.write_with_weights(tmp_path / "model", "llama")
    with contextlib.closing(Fleet(tmp_path, model)) as fleet:
        yield fleet
