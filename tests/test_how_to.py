"""The how-to pages, run block by block as a reader would, with small stand-ins for their files."""

import base64
import csv
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import nbclient
import nbformat
import pytest
import requests

from framelane.media import decode, probe
from framelane.server.store.builds import read_build
from support import hub_models
from support.cameras import RtspCamera, unused_port, wait_for
from support.chats import Ntfy
from support.detectors import CELLS, CENTRED, STAND_INS, numbers, table
from support.pictures import encode, photos, spot
from support.server import Server
from support.videos import encode_video

DOCS = Path(__file__).parents[1] / "docs"
SHOWN_URL = "http://127.0.0.1:8080"
SHOWN_SITE_PORT = "8090"

pytestmark = pytest.mark.release


class Reader:
    """Follows pages in one folder. `framelane serve` starts the one server that they share."""

    def __init__(self, folder):
        self.folder, self.server = folder, Server(folder / "model_store", folder / "server")
        self.site_port, self.watch = unused_port(), None

    def follow(self, page):
        """What each block of the page printed."""
        printed = []
        text = (DOCS / page).read_text().replace(SHOWN_URL, self.server.url)
        text = text.replace(SHOWN_SITE_PORT, str(self.site_port))
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            if name := re.match(r"# (\S+\.\w+)\n", code):
                (self.folder / name[1]).write_text(code)
            elif re.match(r"framelane watch .*--port", code):
                self._start_watch(code)
            elif language == "python":
                printed.append(self._run(sys.executable, "-c", code))
            else:
                lines = re.sub(r"(?m)^(pip install|curl -fL|framelane serve).*", "", code)
                printed.append(self._run("bash", "-e", "-c", lines))
                if "framelane serve" in code and self.server.process is None:
                    self.server.start()
                if self.server.process:
                    wait_for(self._serves_its_store, 300, what="the store's archives")
        return printed

    def follow_in_jupyter(self, page):
        """What each block of the page showed last, by its type, as a cell in a real kernel."""
        text = (DOCS / page).read_text().replace(SHOWN_URL, self.server.url)
        blocks = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, blocks)))
        nbclient.NotebookClient(notebook, timeout=600).execute(**self._surroundings())
        return [cell.outputs[-1].data for cell in notebook.cells]

    def _start_watch(self, code):
        """It is left running, and the reader goes on once there is an event with a clip."""
        self.watch = subprocess.Popen(["bash", "-c", f"exec {code}"], **self._surroundings())

        def has_a_clip():
            assert self.watch.poll() is None
            with suppress(requests.ConnectionError):
                listed = requests.get(f"http://127.0.0.1:{self.site_port}/events", timeout=60)
                return any(event["clip"] for event in listed.json()["events"])

        wait_for(has_a_clip, 120, what="an event with a clip")

    def _surroundings(self):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        cache = str(self.folder / "cache")
        variables = {"PATH": path, "FRAMELANE_URL": self.server.url, "XDG_CACHE_HOME": cache}
        return {"cwd": self.folder, "env": os.environ | variables}

    def _run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, **self._surroundings())
        assert done.returncode == 0, done.stderr
        return done.stdout

    def builds(self):
        listed = requests.get(f"{self.server.url}/models", timeout=60).json()["models"]
        return {model["name"]: model["build"] for model in listed}

    def _serves_its_store(self):
        live = self.builds()
        return all(
            live.get(path.stem) == read_build(path).digest
            for path in self.server.store.glob("*.[mw]ar")
        )


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("how-to")
    STAND_INS["raw"].save(folder / "yolo11n.onnx")
    falling = [spot((130, 10 + 6 * n, 190, 50 + 6 * n)) for n in range(30)]
    (folder / "road.mp4").write_bytes(encode_video(falling, rate=10))
    reader = Reader(folder)
    try:
        reader.first_page = reader.follow("how-to/yolo.md")
        yield reader
    finally:
        reader.server.stop()


def test_the_readme_gets_a_count(reader, tmp_path):
    """Its downloads are left out. The stand-in is a YOLOX that calls the red box a car."""
    outside = numbers(64, 1, 1, 1, *[0] * 81)
    rows = dict.fromkeys(range(CELLS), outside) | {0: [*CENTRED, *numbers(1, 0, 0, 0.9, *[0] * 77)]}
    stand_in = replace(STAND_INS["yolox, decoded"], outputs={"output": table(CELLS, rows)})
    stand_in.save(tmp_path / "yolox_nano.onnx")
    shutil.copy(reader.folder / "road.mp4", tmp_path)
    newcomer = Reader(tmp_path)
    try:
        counted, _, served = newcomer.follow("../README.md")
    finally:
        newcomer.server.stop()
    assert "line gate: 0 up, 1 down\nacross gate going down: 1 car" in counted
    assert json.loads(served)["summary"]["lines"] == {"gate": {"up": 0, "down": 1}}


def test_serve_your_yolo_file(reader):
    reply = json.loads(reader.first_page[-2])
    assert len(reply["results"]) == 6
    assert reply["results"][0]["boxes"][0]["box"] == pytest.approx([130, 10, 190, 50], abs=4)
    assert probe(reader.folder / "boxes.mp4").frames == 30


def test_post_frames_with_requests(reader):
    (reader.folder / "frames").mkdir()
    for number, box in enumerate([(10, 10, 90, 90), (0, 0, 0, 0), (50, 50, 150, 150)]):
        (reader.folder / "frames" / f"{number}.jpg").write_bytes(encode(spot(box)))
    plain, _, through_the_node = reader.follow("how-to/requests.md")
    assert plain.splitlines()[::2] == ["0 ['red box']", "2 ['red box']"]
    assert through_the_node == "answered: [0, 2]\n"


def test_count_things_and_get_alerts(reader):
    counted, again, reply, alerts = reader.follow("how-to/count.md")
    assert "line gate: 0 up, 1 down" in again
    assert re.search(r"gate.*1 down", counted)
    assert json.loads(reply)["summary"]["zones"]["lower"]["visits"] == 1
    [alert] = [json.loads(line) for line in alerts.splitlines() if line.startswith("{")]
    assert (alert["alert"], alert["direction"]) == ("arriving", "down")
    assert (reader.folder / alert["snapshot_file"]).exists()


def test_work_in_a_notebook(reader, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    (reader.folder / "street.jpg").write_bytes(encode(spot((40, 30, 120, 90))))
    labels, photo, video, again, played, served = reader.follow_in_jupyter("how-to/notebook.md")
    assert labels["text/plain"] == "['cat', 'red box', 'dog']"
    assert "1 red box" in photo["text/html"]
    assert decode(base64.b64decode(photo["image/png"])).frames.shape == (1, 240, 320, 3)
    assert "<td>gate</td><td>0</td><td>1</td>" in video["text/html"]
    assert video["text/plain"].startswith("<Prediction yolo11n: ")
    assert again["text/plain"] == "{'gate': {'up': 0, 'down': 1}}"
    assert "road.mp4, frame 28" in played["text/html"]
    assert "image/png" in played
    assert served["text/plain"] == "[1, 3]"
    wait_for(lambda: not list(tmp_path.glob("framelane-*")), what="the model's folder to go")


def test_watch_a_site(reader, tmp_path, monkeypatch):
    falling = [spot((130, 10 + 6 * n, 190, 50 + 6 * n)) for n in range(30)]
    (tmp_path / "loop.mp4").write_bytes(encode_video([*falling, *[spot((0,) * 4)] * 20], g=10))
    with RtspCamera(tmp_path / "loop.mp4", tmp_path) as camera, Ntfy() as ntfy:
        urls = {"DRIVE_URL": camera.url, "DOOR_URL": camera.url, "NTFY_URL": f"{ntfy.url}/site"}
        for name, url in urls.items():
            monkeypatch.setenv(name, url)
        try:
            checked, listed, health, token = reader.follow("how-to/site.md")
        finally:
            if reader.watch:
                reader.watch.terminate()
                reader.watch.wait()
    assert "site-data" in checked
    assert json.loads(listed)["events"][0]["alert"] == "arriving"
    assert json.loads(health)["status"] == "healthy"
    assert ",gate,,down,red box," in (reader.folder / "today.csv").read_text()
    assert any(post["title"] == "drive: arriving" and post["file"] for post in ntfy.posts)
    assert token.startswith("fl_")


def test_replace_a_model(reader):
    old = reader.builds()["yolo"]
    for workflow in reader.server.store.glob("*.war"):  # it would be loaded again with each build
        workflow.unlink()
    stand_in = STAND_INS["raw"]
    replace(stand_in, metadata=stand_in.metadata | {"epoch": 2}).save(
        reader.folder / "retrained.onnx"
    )
    before, _, after, _ = reader.follow("how-to/replace.md")
    assert old in before
    assert old not in after
    assert reader.builds()["yolo"] == old


def test_search_videos(reader):
    stand_in = reader.folder / "google" / "siglip-base-patch16-224"
    if not stand_in.exists():
        hub_models.save(stand_in, *hub_models.image_text("Siglip"))
    cat, coffee, _ = photos((96, 128))
    (reader.folder / "videos").mkdir()
    shutil.copy(reader.folder / "road.mp4", reader.folder / "videos")
    (reader.folder / "videos" / "cafe.mp4").write_bytes(encode_video([cat, coffee, coffee], rate=1))
    (reader.folder / "photo.jpg").write_bytes(encode(coffee))
    by_picture = reader.follow("how-to/search.md")[-1].rpartition("best at")[2]
    assert re.search(r"0:01.0 +0:03.0 .*cafe.mp4", by_picture.splitlines()[1])
    assert (reader.folder / "hits.png").exists()


def test_a_traffic_survey(reader):
    stand_in = reader.folder / "google" / "siglip-base-patch16-224"
    if not stand_in.exists():
        hub_models.save(stand_in, *hub_models.image_text("Siglip"))
    [row] = csv.DictReader(reader.follow("how-to/survey.md")[-2].lstrip("\ufeff").splitlines())
    assert (row["source"], row["gate"], row["colour"][-3:]) == ("road.mp4", "down", "car")
    assert float(row["speed_kmh"]) > 0
    assert ",gate,down,red box,1," in (reader.folder / "by-minute.csv").read_text()
    assert "2026-05-04 07:30:00" in (reader.folder / "counts.csv").read_text()


def test_the_python_page_runs_and_names_all_that_is_public(reader):
    printed, awaited = reader.follow("python.md")
    assert awaited.split() == ["1", "0.0", "0.5", "1.0", "1.5", "2.0", "2.5"]
    assert printed.startswith("{'gate': {'up': 0, 'down': 1}}")
    assert "[(1, 'red box')]" in printed
    for section in (DOCS / "python.md").read_text().split("\n## ")[1:]:
        for name in importlib.import_module(section.split()[0]).__all__:
            assert f"`{name}" in section
