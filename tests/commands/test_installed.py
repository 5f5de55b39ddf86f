"""Away from the checkout: the wheel, and an archive on a TorchServe that has no Framelane."""

import base64
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
import venv
import zipfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import requests

from framelane.packing.war import pack_workflow
from framelane.server.setup import private_folder
from support.detectors import STAND_INS
from support.pictures import encode, plain, spot, tops
from support.server import Server, framelane, free_ports
from support.source import PACKAGES
from support.videos import encode_video
from support.watching import Run

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "web" / "page"
LEFT_OUT = shutil.ignore_patterns(".*", "*.[mw]ar", "build", "*.egg-info", "tests")
CAMERAS = """
model: yolo
file: events.jsonl
cameras:
  road: {source: road.mp4, lines: {gate: [0, 0.5, 1, 0.5]}}
"""

WORKFLOW = """
models:
  max-workers: 1
  frames: {pack: "node:decode"}
  classify: {url: colours.mar}
dag: {frames: [rotate_colours], rotate_colours: [classify], classify: [merge]}
"""


def environment_without_framelane(folder):
    """Python with this one's packages. A path in a .pth file brings no editable install along."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT, folder / "source", ignore=LEFT_OUT)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, "source"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_one_package_and_all_of_it(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0].split("-")[0] for name in names} == {"framelane"}
    for package in PACKAGES:
        for pattern in ("*.py", "*.yaml", "*.xml", "*.html", "*.js", "*.css"):
            for path in (ROOT / package).rglob(pattern):
                assert f"framelane/{path.relative_to(ROOT)}" in names
    assert "framelane/config.properties" in names


def test_the_client_side_loads_no_torch():
    code = "import sys, framelane.scripts.cli; print({'torch', 'ts'} & {*sys.modules})"
    assert framelane("-c", code, program=sys.executable).stdout == "set()\n"


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the source, which like any lacks what .gitignore names."""
    folder = tmp_path_factory.mktemp("git") / "source"
    shutil.copytree(ROOT, folder, ignore=LEFT_OUT)
    shutil.copy(ROOT / ".gitignore", folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Source"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    return f"git+{folder.as_uri()}"


def assert_page_loads(url, index):
    """The page, and every file that either page may ask for."""
    assert requests.get(url, timeout=60).content == (PAGE / index).read_bytes()
    for path in PAGE.rglob("*.*"):
        reply = requests.get(f"{url}/page/{path.relative_to(PAGE)}", timeout=60)
        assert reply.content == path.read_bytes()


@pytest.mark.release
@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_once_installed_it_packs_serves_counts_and_has_both_pages(source, request, tmp_path):
    python = environment_without_framelane(tmp_path / "env")
    command = [python, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    command += ["--ignore-installed", request.getfixturevalue(source)]
    subprocess.run(command, check=True, capture_output=True)
    program = python.with_name("framelane")

    def run(*words):
        done = framelane(*words, program=program, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    STAND_INS["raw"].save(tmp_path / "yolo.onnx")
    falling = [spot((130, 10 + 6 * n, 190, 50 + 6 * n)) for n in range(30)]
    (tmp_path / "road.mp4").write_bytes(encode_video(falling, rate=10))
    run("pack", "yolo.onnx", "--name", "yolo")
    if has_workflow := source == "wheel":  # it takes long, so once is enough
        run("pack", "workflow:video_classify")
    with Server(tmp_path / "model_store", tmp_path, program=program) as server:
        asking = ["road.mp4", "--url", server.url]
        reply = json.loads(run("predict", "yolo", *asking, "--lines", "gate:0,0.5,1,0.5", "--json"))
        assert reply["summary"]["lines"] == {"gate": {"up": 0, "down": 1}}
        if has_workflow:
            assert "30 frames" in run("predict", "video_classify", *asking, "--workflow")
        assert_page_loads(server.url, "index.html")
        with Run(tmp_path, CAMERAS, "--url", server.url, "--port", "0", program=program) as watch:
            assert_page_loads(watch.url, "cameras/index.html")
            watch.wait(lambda: "cross" in watch.types("road"))


@contextmanager
def plain_torchserve(store, tmp_path):
    """Serves `colours` from a Python that has no Framelane, and gives the first of its ports."""
    python = environment_without_framelane(tmp_path / "env")
    assert framelane("-c", "import framelane", program=python, cwd=tmp_path).returncode == 1
    port = free_ports()
    names = ["inference_address", "management_address", "metrics_address"]
    lines = [f"{name}=http://127.0.0.1:{port + step}" for step, name in enumerate(names)]
    lines += [f"grpc_inference_port={port + 3}", f"grpc_management_port={port + 4}"]
    lines += [
        "default_workers_per_model=1",
        "max_response_size=20000",
        "disable_system_metrics=true",
    ]
    (tmp_path / "config.properties").write_text("\n".join(lines))
    command = [python, "-m", "ts.model_server", "--start", "--foreground", "--ncs"]
    command += ["--disable-token-auth", "--model-store", store, "--models", "colours.mar"]
    command += ["--workflow-store", store]
    with private_folder() as scratch, (tmp_path / "log").open("w") as log:
        variables = os.environ | {
            "TMPDIR": str(scratch),
            "TEMP": str(scratch),
            "HF_HUB_OFFLINE": "1",
        }
        server = psutil.Popen(command, cwd=tmp_path, env=variables, stdout=log, stderr=log)
        try:
            while not is_ready(f"http://127.0.0.1:{port + 1}/models/colours"):
                assert server.poll() is None
                assert time.time() - server.create_time() < 200
                time.sleep(0.3)
            yield port
        finally:
            for process in (*server.children(recursive=True), server):
                process.kill()
            server.wait()


def is_ready(url):
    try:
        return "READY" in requests.get(url, timeout=10).text
    except requests.ConnectionError:
        return False


def test_an_archive_serves_on_a_plain_torchserve_without_framelane(store, tmp_path):
    with plain_torchserve(store, tmp_path) as port:
        url, jpeg = f"http://127.0.0.1:{port}/predictions/colours", encode(plain(2))
        assert tops(requests.post(url, jpeg * 2, timeout=60).json()) == ["blue", "blue"]
        refused = requests.post(url, jpeg * 400, timeout=60)
        assert (refused.status_code, refused.json()["error"]["code"]) == (413, "too_large")
        texts = [base64.b64encode(jpeg).decode()]
        assert tops(requests.post(url, json={"frames": texts}, timeout=60).json()) == ["blue"]


@pytest.mark.release
def test_a_workflow_serves_on_a_plain_torchserve_without_framelane(store, tmp_path):
    (own := tmp_path / "store").mkdir()
    shutil.copy(store / "colours.mar", own)
    (tmp_path / "own.yaml").write_text(WORKFLOW)
    pack_workflow(tmp_path / "own.yaml", "own", own, ROOT / "tests/server/flows/nodes.py")
    with plain_torchserve(own, tmp_path) as port:
        added = requests.post(f"http://127.0.0.1:{port + 1}/workflows?url=own.war", timeout=200)
        assert added.ok, added.text
        url = f"http://127.0.0.1:{port}/wfpredict/own"
        assert tops(requests.post(url, encode(plain(0)), timeout=60).json()) == ["green"]
