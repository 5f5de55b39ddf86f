"""The Dockerfile's steps in a bare Debian tree, and compose.yaml's services on the result."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, suppress

import psutil
import pytest
import yaml

from support.cameras import wait_for
from support.container import Image, first_process, private_network
from support.detectors import STAND_INS
from support.pictures import spot
from support.source import ROOT
from support.videos import encode_video

pytestmark = pytest.mark.slow

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
USER = 10001
FIRST_COUNT = """
from paho.mqtt import subscribe
print(subscribe.simple("framelane/drive/lines/gate/down", hostname="broker").payload.decode())
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    tools = ("debootstrap", "unshare", "nsenter", "mosquitto")
    if os.geteuid() or not all(map(shutil.which, tools)):
        pytest.skip(f"this needs root, {', '.join(tools)}")
    tree = tmp_path_factory.mktemp("tree")
    tree.chmod(0o755)
    try:
        # PyPI is the one index that every machine which runs the tests can reach.
        yield Image(tree).build(TORCH_INDEX="")
    finally:
        shutil.rmtree(tree)


class Project:
    """Runs compose.yaml's services from `folder`. Their names all stand for one loopback."""

    def __init__(self, image, folder, stack):
        self.image, self.folder, self.stack = image, folder, stack
        self.network, self.running = stack.enter_context(private_network()), {}
        (image.tree / "etc/hosts").write_text(f"127.0.0.1 localhost {' '.join(SERVICES)}\n")

    def run(self, command):
        return subprocess.run(
            [*self.network, *command], capture_output=True, text=True, timeout=600
        )

    def start(self, name, command):
        self.running[name] = self.stack.enter_context(subprocess.Popen([*self.network, *command]))
        self.stack.callback(self.running[name].kill)

    def up(self, name):
        service, commands = SERVICES[name], self.image.commands
        volumes = [f"{self.folder}/{volume}" for volume in service["volumes"]]
        words = [*commands["ENTRYPOINT"], *service.get("command", commands["CMD"])]
        self.start(name, self.image.command(words, self._variables(name), volumes))
        wait_for(lambda: self._is_up(name), 60, what=f"the start of {name}")

    def _is_up(self, name):
        assert self.running[name].poll() is None
        with suppress(ValueError, psutil.Error):
            return first_process(self.running[name]).name() == "tini"

    def _variables(self, name):
        return SERVICES[name].get("environment", {}) | {"CAMERA_URL": "/config/road.mp4"}

    def exec(self, name, *words):
        assert self.running[name].poll() is None
        return self.run(self.image.inside(self.running[name], words, self._variables(name)))

    def is_healthy(self, name):
        return self.exec(name, *self.image.commands["HEALTHCHECK"]).returncode == 0

    def stop(self, name):
        first_process(self.running[name]).terminate()
        return self.running[name].wait(30)


@pytest.fixture
def project(image, tmp_path):
    shutil.copytree(ROOT / "container", tmp_path / "container")
    STAND_INS["raw"].save(tmp_path / "yolo11n.onnx")
    falling = [spot((130, 10 + 6 * n, 190, 50 + 6 * n)) for n in range(30)]
    (tmp_path / "container/road.mp4").write_bytes(encode_video(falling, rate=10))
    os.chown(tmp_path, 1234, 1234)
    for volume in ("server-data", "watch-data"):  # an engine makes them as the image has /data
        (tmp_path / volume).mkdir()
        found = (image.tree / "data").stat()
        os.chown(tmp_path / volume, found.st_uid, found.st_gid)
    with ExitStack() as stack:
        yield Project(image, tmp_path, stack)


def test_the_image_packs_serves_and_watches_as_a_plain_user(image, project):
    words = [*image.commands["ENTRYPOINT"], "pack", "yolo11n.onnx", "--name", "yolo"]
    words += ["--store", "model_store"]
    packed = project.run(image.command(words, {}, [f"{project.folder}:/data"], "1234:1234"))
    assert packed.returncode == 0, packed.stderr

    project.up("server")
    assert not project.is_healthy("server")
    wait_for(lambda: project.is_healthy("server"), 900, what="a healthy server")
    family = first_process(project.running["server"]).children(recursive=True)
    assert {process.uids().real for process in family} == {USER}
    assert "Read-only" in project.exec("server", "touch", "/models/new").stderr

    token = project.exec("server", "framelane", "token", "add", "laptop").stdout.strip()
    curl = ["curl", "-sS", "--noproxy", "*", "-T", project.folder / "container/road.mp4"]
    curl += ["http://127.0.0.1:8080/predictions/yolo?lines=gate:0,0.5,1,0.5"]
    assert json.loads(project.run(curl).stdout)["type"] == "InvalidKeyException"
    reply = json.loads(project.run([*curl, "-H", f"Authorization: Bearer {token}"]).stdout)
    assert reply["summary"]["lines"] == {"gate": {"up": 0, "down": 1}}

    project.start("broker", ["mosquitto", "-c", project.folder / "container/mosquitto.conf"])
    project.up("watch")
    wait_for(lambda: project.is_healthy("watch"), 300, what="a healthy watch")
    count = ("watch", "python", "-c", FIRST_COUNT)
    wait_for(lambda: project.exec(*count).stdout == "1\n", 300, what="the count on the broker")
    token = project.exec("watch", "framelane", "token", "add", "phone").stdout.strip()
    curl = ["curl", "-sS", "--noproxy", "*", "http://127.0.0.1:8090/events"]
    assert json.loads(project.run(curl).stdout)["type"] == "InvalidKeyException"
    listed = json.loads(project.run([*curl, "-H", f"Authorization: Bearer {token}"]).stdout)
    assert "cross" in [event["type"] for event in listed["events"]]

    assert [project.stop(name) for name in ("watch", "server")] == [0, 0]
    assert not [*(image.tree / "tmp").glob("framelane-*")]
