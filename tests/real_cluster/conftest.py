import contextlib
import os
from pathlib import Path

import pytest

import tiny_model
from harness.fleet import Fleet
from real_cluster.api_server import ApiServer, install


@pytest.fixture
def cluster(tmp_path):
    prefix = os.environ.get("BATON_CLUSTER_ENV")
    if not prefix:
        pytest.skip("BATON_CLUSTER_ENV names no folder")
    with contextlib.closing(ApiServer(install(Path(prefix)), tmp_path)) as server:
        server.start()
        server.call("POST", "/api/v1/namespaces", {"metadata": {"name": "llm"}})
        yield server


@pytest.fixture
def fleet(tmp_path, tmp_path_factory, cluster):
    model = tiny_model.write_text_files(tmp_path_factory.mktemp("model"))
    with contextlib.closing(Fleet(tmp_path, model)) as fleet:
        yield fleet
        fleet.wait_until_idle()
