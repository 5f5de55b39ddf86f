"""Away from the checkout: the wheel, and an archive on a TorchServe that has no Framelane."""

import base64
import os
import shutil
import subprocess
import sys
import sysconfig
import time
import venv
import zipfile
from pathlib import Path

import psutil
import pytest
import requests

from framelane.server.setup import private_folder
from support.pictures import encode, plain, tops
from support.server import Server, framelane, free_ports
from support.source import PACKAGES

ROOT = Path(__file__).parents[2]


def environment_without_framelane(folder):
    """Python with this one's packages. A path in a .pth file brings no editable install along."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    left_out = shutil.ignore_patterns(".*", "*.[mw]ar", "build", "*.egg-info", "tests")
    shutil.copytree(ROOT, folder / "source", ignore=left_out)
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


@pytest.mark.release
def test_the_installed_wheel_packs_serves_and_predicts(wheel, tmp_path):
    python = environment_without_framelane(tmp_path / "env")
    command = [python, "-m", "pip", "install", "--no-deps", "--ignore-installed", wheel]
    subprocess.run(command, check=True, capture_output=True)
    program = python.with_name("framelane")
    done = framelane("pack", "workflow:video_classify", program=program, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    with Server(tmp_path / "model_store", tmp_path, program=program) as server:
        words = [
            "video_classify",
            ROOT / "tests/awkward/plain.mp4",
            "--workflow",
            "--url",
            server.url,
        ]
        assert "30 frames" in framelane("predict", *words, program=program, cwd=tmp_path).stdout


def test_an_archive_serves_on_a_plain_torchserve_without_framelane(store, tmp_path):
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
    url, jpeg = f"http://127.0.0.1:{port}/predictions/colours", encode(plain(2))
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
            assert tops(requests.post(url, jpeg * 2, timeout=60).json()) == ["blue", "blue"]
            refused = requests.post(url, jpeg * 400, timeout=60)
            assert (refused.status_code, refused.json()["error"]["code"]) == (413, "too_large")
            texts = [base64.b64encode(jpeg).decode()]
            assert tops(requests.post(url, json={"frames": texts}, timeout=60).json()) == ["blue"]
        finally:
            for process in (*server.children(recursive=True), server):
                process.kill()
            server.wait()


def is_ready(url):
    try:
        return "READY" in requests.get(url, timeout=10).text
    except requests.ConnectionError:
        return False
