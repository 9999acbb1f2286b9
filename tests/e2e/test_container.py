"""What a container platform needs: an image, a port for probes, and reloading with no signal."""

import json
import os
import shutil
import socket
import subprocess
import time

import pytest

from client import chat, chat_body, chat_url
from harness.fleet import BUILD, IS_SANITIZED, ROOT, wait_for
from harness.http import fetch, fetch_text
from mock_worker import says


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_the_metrics_port_needs_no_key_and_serves_nothing_else(fleet, mock, tmp_path):
    (tmp_path / "keys").write_text("client-key\n")
    tenants = [{"name": "search", "key_file": str(tmp_path / "keys")}]
    worker = mock("both", says(b"ok"))
    settings = {"tenants": tenants, "metrics_listen": "127.0.0.1:0"}
    router = fleet.router(worker, **settings)
    url = router.wait_for_line(r"metrics and probes on (\S+)")[1]

    assert "baton_requests_in_flight" in fetch_text(url + "/metrics")[1]
    assert [fetch(url + path)[0] for path in ["/health", "/ready"]] == [200, 200]
    for path in ["/", "/workers", "/requests", "/v1/models"]:
        assert fetch(url + path, headers=bearer("client-key"))[0] == 404

    # Whoever holds connections open does not make the pod's probes fail.
    address = ("127.0.0.1", int(url.rsplit(":", 1)[1]))
    idle = [socket.create_connection(address) for _ in range(100)]
    wait_for(lambda: fetch(url + "/health")[0] == 200, "a probe")
    for connection in idle:
        connection.close()

    moved = fleet.config(worker, **settings | {"metrics_listen": "127.0.0.1:1"})
    assert "a change to metrics_listen takes a restart" in router.reload(moved)


class Volume:
    """A folder that is updated as the kubelet updates a mounted ConfigMap or Secret."""

    def __init__(self, path):
        self.path = path
        self.updates = 0

    def update(self, files):
        self.updates += 1
        folder = self.path / f"..{self.updates}"
        folder.mkdir(parents=True)
        for name, content in files.items():
            (folder / name).write_text(content)
            if not (self.path / name).is_symlink():
                (self.path / name).symlink_to(f"..data/{name}")
        (self.path / "..new").symlink_to(folder.name)
        (self.path / "..new").rename(self.path / "..data")
        shutil.rmtree(self.path / f"..{self.updates - 1}", ignore_errors=True)


def test_watch_takes_up_a_swapped_key_and_a_wrong_one_changes_nothing(fleet, mock, tmp_path):
    volume = Volume(tmp_path / "volume")
    tenants = [{"name": "search", "key_file": "keys"}]
    config = json.dumps(fleet.config(mock("both", says(b"ok")), tenants=tenants))
    volume.update({"baton.yaml": config, "keys": "first"})
    command = [BUILD / "baton", "serve", "--config", volume.path / "baton.yaml"]
    watching, plain = fleet.start_router(*command, "--watch"), fleet.start_router(*command)
    for router in [watching, plain]:
        router.wait_until_it_listens()
        router.wait_until_all_are_up()

    def is_served(router, key):
        return fetch(chat_url(router), chat_body(), bearer(key))[0] == 200

    volume.update({"baton.yaml": config, "keys": "second"})
    wait_for(lambda: is_served(watching, "second"), "the new key")
    assert not is_served(watching, "first")

    volume.update({"baton.yaml": config, "keys": ""})
    watching.wait_for_line("the reload failed.*holds no key", 20)
    assert is_served(watching, "second")

    # Only the file at fault changes, and in place.
    (volume.path / "keys").write_text("third")
    wait_for(lambda: is_served(watching, "third"), "the mended key")
    time.sleep(2.5)
    assert watching.metric("baton_reloads_total") == 3
    assert is_served(plain, "first")


def test_watch_tries_a_failed_reload_again(fleet, mock, text_model, tmp_path):
    config, path = fleet.config(mock("both", says(b"ok"))), fleet.next_path("baton.yaml")
    path.write_text(json.dumps(config))
    router = fleet.start_router(BUILD / "baton", "serve", "--watch", "--config", path)
    router.wait_until_it_listens()
    config["models"][0]["path"] = str(tmp_path / "later")
    path.write_text(json.dumps(config))
    router.wait_for_line("the reload failed", seconds=20)
    (tmp_path / "later").symlink_to(text_model)
    router.wait_for_line("reloaded the config", seconds=30)


def test_watch_takes_up_a_new_certificate(fleet, mock, certify, monkeypatch):
    files, renewed = certify("baton"), certify("renewed")
    path = fleet.next_path("baton.yaml")
    path.write_text(json.dumps(fleet.config(mock("both", says(b"ok")), tls=files)))
    router = fleet.start_router(BUILD / "baton", "serve", "--config", path, "--watch")
    router.wait_until_it_listens()
    for part, file in files.items():
        shutil.copy(renewed[part], file)
    router.wait_for_line("reloaded the config", 20)
    monkeypatch.setenv("SSL_CERT_FILE", renewed["certificate_file"])
    assert fetch(router.url + "/health")[0] == 200


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer needs /proc, which the image lacks")
@pytest.mark.skipif(not shutil.which("umoci"), reason="umoci is not installed")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can enter the image's folder")
def test_the_images_own_files_serve_a_chat(fleet, tmp_path):
    archive, layout, bundle = tmp_path / "image.tar", tmp_path / "layout", tmp_path / "bundle"
    subprocess.run([ROOT / "packaging/make_image.sh", BUILD / "baton", archive], check=True)
    shutil.unpack_archive(archive, layout)
    (entry,) = json.loads((layout / "index.json").read_text())["manifests"]
    tag = entry["annotations"]["org.opencontainers.image.ref.name"]
    subprocess.run(["umoci", "unpack", "--image", f"{layout}:{tag}", bundle], check=True)
    process = json.loads((bundle / "config.json").read_text())["process"]
    user, root = process["user"], bundle / "rootfs"
    assert user["uid"] != 0

    config = fleet.config(fleet.worker("both", "--sim-instant"), model={"path": "/model"})
    shutil.copytree(fleet.model, root / "model")
    (root / "model").chmod(0o755)
    (root / "etc/baton").mkdir()
    (root / "etc/baton/baton.yaml").write_text(json.dumps(config))
    command = [shutil.which("chroot"), f"--userspec={user['uid']}:{user['gid']}", root]
    environment = dict(variable.split("=", 1) for variable in process["env"])
    router = fleet.start_router(*command, *process["args"], env=environment)
    router.wait_until_it_listens()
    router.wait_until_all_are_up()
    assert chat(router)["usage"]["completion_tokens"] == 20
