"""Stores what a release makes, so that later releases can be tested against it.

At a release, copy the last release's `sources` folder into a folder named for the new one, add to
it what is new, and run this with the released code installed:

    PYTHONPATH=tests python tests/compatibility/make_fixtures.py tests/compatibility/0.2.0

A release's folder is never made again or edited afterwards.
"""

import io
import json
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
from compatibility import public_names
from compatibility.runs import evaluate, run

from framelane.handlers import load_transform
from framelane.media import decode
from framelane.wire import FrameBatch
from support import models
from support.server import Server
from support.videos import encode_video, jpeg

ROOT = Path(__file__).parents[2]
MODELS = {"colours": "Colours", "bright_box": "BrightBox", "motion": "Motion"}
# The name that is served, the file that is sent, and the options.
REQUESTS = [
    ("colours", "clip.mp4", {}),
    ("colours", "batch.safetensors", {"top_k": 2}),
    ("bright_box", "clip.mp4", {"fps": 2}),
    ("motion", "clip.mp4", {"window": 8, "hop": 4}),
    ("left_half", "clip.mp4", {"fps": 2, "top_k": 3}),
    ("crops", "clip.mp4", {"fps": 2, "workflow": True}),
]
COLOURS_ONNX = """
<ir_version: 9, opset_import: ["": 17]>
colours (float[N, 3, 32, 32] frames) => (float[N, 3] scores) {
    scores = ReduceMean <axes = [2, 3], keepdims = 0> (frames)
}
"""


def write_inputs(release):
    """A bright square that crosses a dark picture, and turns from red to green to blue."""
    frames = np.full((20, 96, 128, 3), 30, np.uint8)
    for n, frame in enumerate(frames):
        frame[24:72, 4 * n : 4 * n + 48, n // 7] = 200 + 2 * n
    (release / "clip.mp4").write_bytes(encode_video(frames))
    batch = FrameBatch(frames=[frames[0], jpeg(frames[9])], indices=[0, 9], times=[0.0, 0.9])
    (release / "batch.safetensors").write_bytes(batch.to_bytes())
    for name, start in {"red/right": 0, "green/right": 7, "green/wrong": 14}.items():
        path = release / "dataset" / f"{name}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_video(frames[start : start + 6]))
    onnx.save(onnx.parser.parse_model(COLOURS_ONNX), release / "sources" / "left_half.onnx")


def pack(release, scratch):
    sources, store = release / "sources", scratch / "store"
    shutil.copy(models.__file__, scratch)  # an exported model records where its source lay
    for name, factory in MODELS.items():
        settings = ("--name", name, "--config", sources / f"{name}.yaml", "--store", store)
        run("pack", f"{scratch}/models.py:{factory}", *settings)
    own = ("--config", "left_half.yaml", "--handler", "left_half.py")
    run("pack", "left_half.onnx", *own, "--store", store, cwd=sources)
    run("pack", sources / "crops.yaml", "--store", store)
    (release / "store").mkdir(exist_ok=True)
    for archive in store.glob("*.[mw]ar"):
        (release / "store" / archive.name).write_bytes(deflated(archive.read_bytes()))


def deflated(archive):
    """The same files in a compressed archive."""
    small = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(small, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name), zipfile.ZIP_DEFLATED, 9)
    return small.getvalue()


def record_answers(release, scratch, url):
    answers = []
    for name, file, options in REQUESTS:
        flags = [f"--{k.replace('_', '-')}" + f"={v}" * (v is not True) for k, v in options.items()]
        reply = json.loads(run("predict", name, release / file, *flags, "--json", "--url", url))
        asked = {"name": name, "file": file, "options": options, "flags": flags}
        answers.append(asked | {"reply": reply})
    write_json(release / "answers.json", answers)
    for out in ("stream.csv", "stream.jsonl"):
        outputs = ("--out", out, "--summary", "summary.json")
        run("stream", "colours", "clip.mp4", *outputs, "--url", url, cwd=release)
    write_json(release / "eval.json", evaluate(release, scratch, url))
    shutil.copy(scratch / "out" / "results.jsonl", release / "eval.jsonl")
    transform = load_transform(release / "store" / "colours.mar")
    np.save(release / "transformed.npy", transform(decode(release / "clip.mp4").frames[:1]))


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_names(release):
    docs = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    python = public_names.shown_in(docs, public_names.python_names())
    commands = {command: public_names.flags(command) for command in public_names.commands()}
    write_json(release / "names.json", {"python": python, "flags": commands})


def main(release):
    write_names(release)
    write_inputs(release)
    with tempfile.TemporaryDirectory() as folder:
        pack(release, Path(folder))
        with Server(release / "store", Path(folder, "server")) as server:
            record_answers(release, Path(folder), server.url)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
