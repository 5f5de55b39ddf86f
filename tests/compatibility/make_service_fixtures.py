"""Stores what a release's longer-running commands write: tunings, tokens, indices and records.

Run it with the released code installed, as for make_fixtures.py:

    PYTHONPATH=tests python tests/compatibility/make_service_fixtures.py tests/compatibility/e543a52

A release's folder is never made again or edited afterwards.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from compatibility.make_fixtures import deflated, write_json, write_names
from compatibility.runs import run

from support import models
from support.server import Server

FIRST = Path(__file__).with_name("0.1.0")
SETTINGS = {
    "spot": ("BrightBox", "task: detect\nsize: 128\nlabels: [bright]\n"),
    "tint": ("Colours", "task: embed\nsize: 32\n"),
}
CAMERAS = """\
version: 1
file: events.jsonl
defaults: {model: spot, fps: 5}
cameras:
  drive:
    source: clip.mp4
    lines:
      gate: 0.5,0, 0.5,1
    alerts:
      passing: {directions: [right], labels: [bright]}
"""


def main(release):
    (store := release / "store").mkdir(parents=True)
    write_names(release)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copy(models.__file__, folder)  # an exported model records where its source lay
        os.utime(shutil.copy(FIRST / "clip.mp4", folder), (1e9, 1e9))
        for name, (factory, config) in SETTINGS.items():
            Path("config.yaml").write_text(config)
            run("pack", f"{folder}/models.py:{factory}", "--name", name, "--config", "config.yaml")
        run("tune", "spot", "clip.mp4")
        for archive in Path("model_store").glob("*.mar"):
            (store / archive.name).write_bytes(deflated(archive.read_bytes()))

        run("predict", "spot", "clip.mp4", "--local", "--store", store, "--out", "replies")
        token = run("token", "add", "door", "--tokens", "tokens.json").strip()
        Path("cameras.yaml").write_text(CAMERAS)
        with Server(store, Path(folder, "server")) as server:
            query = (FIRST.parents[1] / "awkward" / "grey.jpg", "--index", "index.sqlite")
            found = run("search", "tint", "clip.mp4", *query, "--json", "--url", server.url)
            run("watch", "cameras.yaml", "--url", server.url)
        [event] = map(json.loads, Path("events.jsonl").read_text().splitlines())
        event = {key: event[key] for key in event.keys() - {"at", "event_id", "snapshot_file"}}
        hits = json.loads(found)["hits"]
        write_json(release / "expected.json", {"token": token, "hits": hits, "event": event})
        shutil.copytree("replies", release / "replies")
        shutil.copy("tokens.json", release / "named_tokens.json")
        for name in "cameras.yaml", "index.sqlite":
            shutil.copy(name, release)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
