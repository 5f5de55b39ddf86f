"""Train, pack, serve and evaluate a tiny action model: which way does the shape glide?

    python examples/moving_shapes.py [--folder FOLDER] [--port 8090] [--epochs 12]

No single frame shows the answer, so with each clip's frames shuffled the model can only guess.
"""

import argparse
import json
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import av
import cv2
import numpy as np
import torch
import yaml
from safetensors.torch import save_file
from torch import nn
from torch.utils.data import DataLoader

from framelane.handlers import load_transform
from framelane.media import Augment, ClipDataset

DIRECTIONS = {"down": (0, 1), "left": (-1, 0), "right": (1, 0), "up": (0, -1)}
SIDE, LENGTH = 64, 16
CONFIG = {
    "version": 1,
    "task": "clip",
    "size": 32,
    "clip_frames": 8,
    "layout": "BCTHW",
    "mean": 0.4,
    "std": 0.25,
    "labels": list(DIRECTIONS),
}
FRAMELANE = Path(sysconfig.get_path("scripts"), "framelane")


def draw_clip(direction, chance):
    """One shape glides in `direction`, and a decoy hops about on a line across its way.

    Without the decoy, shuffled frames would still tell left or right from up or down.
    """
    ground = cv2.resize(chance.integers(0, 110, (4, 4, 3), np.uint8), (SIDE, SIDE))
    frames = np.stack([ground] * LENGTH)
    heading, moments = np.array(DIRECTIONS[direction]), np.arange(LENGTH) - (LENGTH - 1) / 2
    shapes = [(heading, moments), (heading[::-1], chance.permutation(moments))]
    for way, steps in shapes[:: chance.choice([1, -1])]:
        speed, radius = chance.uniform(1.5, 2.5), chance.uniform(5, 8)
        middle, corners = chance.uniform(20, SIDE - 20, 2), chance.choice([3, 4, 5, 24])
        angles = np.arange(corners) * 2 * np.pi / corners + chance.uniform(0, 2 * np.pi)
        outline = middle + radius * np.column_stack([np.cos(angles), np.sin(angles)])
        colour = chance.integers(130, 256, 3).tolist()
        for frame, step in zip(frames, steps, strict=True):
            points = np.int32((outline + way * speed * step) * 16)
            cv2.fillPoly(frame, [points], colour, cv2.LINE_AA, shift=4)
    return frames


def write_clips(folder, each, seed, shuffled=False):
    """`each` videos for each direction, as folder/direction/N.mp4. A seed gives the same clips."""
    chance = np.random.default_rng(seed)
    for direction in DIRECTIONS:
        (folder / direction).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            frames, order = draw_clip(direction, chance), chance.permutation(LENGTH)
            with av.open(folder / direction / f"{number}.mp4", "w") as container:
                stream = container.add_stream("libx264", 16, {"preset": "ultrafast"})
                stream.width, stream.height, stream.thread_count = SIDE, SIDE, 1
                for frame in frames[order] if shuffled else frames:
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
                container.mux(stream.encode())


def build():
    def block(inputs, outputs, stride):
        return [nn.Conv3d(inputs, outputs, 3, stride, 1), nn.BatchNorm3d(outputs), nn.ReLU()]

    return nn.Sequential(
        *block(3, 16, (1, 2, 2)),
        *block(16, 32, 2),
        *block(32, 32, 2),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Linear(32, len(DIRECTIONS)),
    )


def read(folder, transform, **settings):
    frames, classes = CONFIG["clip_frames"], CONFIG["labels"]
    return ClipDataset(
        folder, frames=frames, classes=classes, transform=transform, strict=True, **settings
    )


def train(model, folder, transform, epochs):
    # No flip: it would turn "left" into "right".
    augment = Augment(crop=(0.7, 1), rotation=10, shear=5, colour=0.3)
    clips = read(folder, transform, placement="random", augment=augment)
    loader = DataLoader(clips, batch_size=16, shuffle=True, num_workers=1, persistent_workers=True)
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, epochs * len(loader))
    model.train()
    means = []
    for epoch in range(epochs):
        clips.set_epoch(epoch)
        losses = []
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["frames"]), batch["label"])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
        means.append(float(np.mean(losses)))
        print(f"epoch {epoch + 1} of {epochs}: loss {means[-1]:.3f}", file=sys.stderr)
    return means


@torch.no_grad()
def accuracy(model, folder, transform):
    model.eval()
    batches = DataLoader(read(folder, transform), batch_size=32)
    hits = [model(batch["frames"]).argmax(1) == batch["label"] for batch in batches]
    return torch.cat(hits).double().mean().item()


def framelane(*arguments):
    return subprocess.check_output([FRAMELANE, *map(str, arguments)], text=True)


def pack(model, folder):
    weights, config, store = folder / "shapes.safetensors", folder / "shapes.yaml", folder / "store"
    save_file(model.state_dict(), weights)
    config.write_text(yaml.safe_dump(CONFIG))
    files = ["--weights", weights, "--config", config, "--store", store]
    framelane("pack", f"{Path(__file__).resolve()}:build", "--name", "shapes", *files)
    return store / "shapes.mar"


@contextmanager
def serving(store, port):
    command = [FRAMELANE, "serve", "--store", str(store), "--port", str(port), "--workers", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any(line.startswith("ready") for line in server.stdout):
                raise SystemExit("the server did not start")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def run(folder, port, epochs):
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the loader's worker has the other core
    write_clips(folder / "train", 150, seed=1)
    write_clips(folder / "held_out", 50, seed=2)
    write_clips(folder / "shuffled", 50, seed=2, shuffled=True)

    # Packing the untrained model first lets training use the server's own preprocessing.
    model = build()
    transform = load_transform(pack(model, folder))
    began = time.monotonic()
    train(model, folder / "train", transform, epochs)
    print(f"trained in {time.monotonic() - began:.0f} s", file=sys.stderr)

    scores = {"offline": accuracy(model, folder / "held_out", transform)}
    with serving(pack(model, folder).parent, port) as url:
        for name, clips in (("served", "held_out"), ("shuffled", "shuffled")):
            flags = ["--url", url, "--out", folder / f"eval_{name}", "--strict", "--json"]
            scores[name] = json.loads(framelane("eval", "shapes", folder / clips, *flags))[
                "accuracy"
            ]
    for name, score in scores.items():
        print(f"{name}: {score:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", type=Path, help="keep the clips, model and results here")
    parser.add_argument("--port", type=int, default=8090, help="the first of five to serve on")
    parser.add_argument("--epochs", type=int, default=12)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(given.folder or Path(scratch), given.port, given.epochs)
