"""Two Ray nodes on this machine."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import psutil
import pytest
import requests

from framelane.client import Client
from framelane.server.engines.ray.local import head_environment
from framelane.server.setup import private_folder
from support.cameras import wait_for
from support.pictures import NAMES, encode, plain
from support.server import Server
from support.videos import encode_video

pytestmark = pytest.mark.slow

# Starts both nodes, kills the second at a line on stdin, and stops when stdin ends.
CLUSTER = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
cluster.add_node(num_cpus=1, include_dashboard=False)
worker = cluster.add_node(num_cpus=1)
print(cluster.address, flush=True)
sys.stdin.readline()
cluster.remove_node(worker, allow_graceful=False)
print("killed", flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture
def cluster(monkeypatch):
    with private_folder() as folder:
        for name, value in head_environment(folder).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("RAY_TMPDIR", str(folder))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", CLUSTER], **pipes) as process:
            yield process


def test_both_nodes_answer_and_losing_one_loses_no_frame(cluster, store, tmp_path):
    flags = ["--engine", "ray", "--ray-address", cluster.stdout.readline().strip()]
    clip = tmp_path / "clip.mp4"
    clip.write_bytes(encode_video([plain(number) for number in range(3000)]))
    with Server(store, tmp_path, ["colours"], workers=2, flags=flags) as server:
        server.store.rename(tmp_path / "away")  # no node reads the store

        def node(_):
            reply = requests.post(f"{server.url}/predictions/colours", encode(plain(0)), timeout=60)
            return reply.headers["Framelane-Node"]

        with ThreadPoolExecutor(8) as pool:
            assert len(set(pool.map(node, range(80)))) == 2
        with Client(server.url) as client, client.stream("colours", clip) as stream:
            results = list(islice(stream, 300))
            print(file=cluster.stdin, flush=True)
            results += islice(stream, 300)
            assert cluster.stdout.readline() == "killed\n"
            results += stream
    found = [(result.index, result.labels[0].label) for result in results]
    assert found == [(number, NAMES[number % 3]) for number in range(3000)]


def test_a_killed_server_leaves_no_replica_on_a_shared_cluster(cluster, store, tmp_path):
    flags = ["--engine", "ray", "--ray-address", cluster.stdout.readline().strip()]
    with Server(store, tmp_path, ["colours"], flags=flags) as server:
        nodes = psutil.Process(cluster.pid).children(recursive=True)
        [replica] = [each for each in nodes if "ServeReplica" in " ".join(each.cmdline())]
        [folder] = [path for fd in Path(f"/proc/{replica.pid}/fd").iterdir()
                    if ((path := fd.resolve()) / "framelane.yaml").exists()]  # fmt: skip
        server.process.kill()
        wait_for(lambda: not replica.is_running() and not folder.exists(), 120)
