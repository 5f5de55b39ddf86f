"""The streaming client beside the usual loop of cv2.imencode and requests.post.

The server must serve `resnet18`, and as `stock` TorchServe's image_classifier on the same model.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import mean
from typing import Any

import cv2
import psutil
import requests
from timing import print_machine, print_table, take_turns, videos_in

from framelane.client import Client
from framelane.media import iter_frames, probe

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.cameras import MjpegCamera, RtspCamera

MODEL = "resnet18"


def streamed(client: Client, video: Path, **options: Any) -> tuple[list[str], dict[str, Any]]:
    # Frames are compressed as for a server elsewhere, since their bytes are measured too.
    with client.stream(MODEL, video, compress=True, **options) as stream:
        return [result.labels[0].label for result in stream], stream.summary()


def usual_loop(url: str, video: Path, count: int) -> int:
    capture, sent = cv2.VideoCapture(str(video)), 0
    for _ in range(count):
        jpeg = cv2.imencode(".jpg", capture.read()[1])[1].tobytes()
        requests.post(f"{url}/predictions/stock", data=jpeg).raise_for_status()
        sent += len(jpeg)
    capture.release()
    return sent


def speed(client: Client, url: str, video: Path, count: int, rounds: int) -> None:
    count = min(count, probe(video).frames)
    sent: dict[str, int] = {}

    def usual() -> None:
        sent["The usual loop"] = usual_loop(url, video, count)

    def ours() -> None:
        sent["Client.stream"] = streamed(client, video, indices=range(count))[1]["bytes_sent"]

    seconds = take_turns({"The usual loop": usual, "Client.stream": ours}, rounds)
    rows = [
        [
            name,
            f"{count / taken:.1f}",
            f"{seconds['The usual loop'] / taken:.2f}x",
            f"{sent[name] / count / 1000:.1f}",
            f"{sent[name] / sent['The usual loop']:.0%}",
        ]
        for name, taken in seconds.items()
    ]
    head = ["Client", "Frames/s", "Speed", "KB a frame", "Bytes"]
    print_table(f"{count} frames of {video.name}", head, rows)


def costs(client: Client, videos: list[Path], count: int) -> None:
    rows, agreed, compared = [], 0, 0
    for video in videos:
        raw, usual = [], []
        for frame in iter_frames(video, frames=count):
            raw.append(client.predict(MODEL, frame.pixels).results[0].labels[0].label)
            usual.append(len(cv2.imencode(".jpg", frame.pixels[..., ::-1])[1]))
        labels, shrunk = streamed(client, video, frames=count)
        same = sum(a == b for a, b in zip(raw, labels, strict=True))
        agreed, compared = agreed + same, compared + len(raw)
        # Asking for each keyframe sends each GOP once, as asking for every frame does.
        whole = streamed(client, video, passthrough=True, keyframes=True)[1]
        frames = probe(video).frames
        first = range(min(frames, 200))
        changes = streamed(client, video, only_changes=True, indices=first)[1]
        rows.append(
            [
                video.name,
                f"{same / len(raw):.0%}",
                f"{mean(usual) / 1000:.1f}",
                f"{shrunk['bytes_sent'] / len(raw) / 1000:.1f}",
                f"{whole['bytes_sent'] / frames / 1000:.1f}",
                f"{changes['dropped'].get('unchanged', 0) / len(first):.0%}",
            ]
        )
    head = ["Video", "Top label as for the raw frame", "cv2.imencode, KB a frame", "Default, KB"]
    head += ["--passthrough, KB", "--only-changes skips, of the first 200"]
    rows.append(["All", f"**{agreed / compared:.1%}** of {compared}", "", "", "", ""])
    print_table(f"Labels and bytes, on {count} evenly spaced frames of each", head, rows)


def overload(client: Client, url: str, video: Path, seconds: float) -> None:
    """The command runs as a process of its own, so that the memory is the client's alone."""
    facts = probe(video)
    calm = streamed(client, video, indices=range(min(120, facts.frames)))[1]
    model_rate = calm["answered"] / calm["seconds"]
    rate = 2.5 * model_rate
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if shutil.which("mediamtx") and shutil.which("ffmpeg"):
            # The timestamps are changed too, so that this is a fast camera and not a fast clock.
            fast = ["-itsscale", str(facts.fps / rate), "-i", video, "-an", "-c", "copy"]
            subprocess.run(["ffmpeg", "-v", "error", *fast, folder / "fast.mp4"], check=True)
            camera = RtspCamera(folder / "fast.mp4", folder)
        else:
            frames = (frame.pixels[..., ::-1] for frame in islice(iter_frames(video), 100))
            camera = MjpegCamera([cv2.imencode(".jpg", f)[1].tobytes() for f in frames], rate)
        command = [Path(sys.executable).with_name("framelane"), "stream", MODEL, "--url", url]
        command += ["--duration", str(seconds), "--summary", folder / "summary.json"]
        memory = []
        with camera, psutil.Popen([*command, camera.url], stdout=subprocess.DEVNULL) as process:
            began = time.monotonic()
            for step in range(1, 11):
                time.sleep(max(0, began + seconds * step / 10 - time.monotonic()))
                memory.append(f"{process.memory_info().rss / 2**20:.0f}")
        summary = json.loads((folder / "summary.json").read_text())
    row = [
        f"{model_rate:.0f}",
        *(f"{summary[count] / summary['seconds']:.0f}" for count in ("captured", "answered")),
        *summary["latency_ms"].values(),
        summary["failed"],
        ", ".join(f"{count} {reason}" for reason, count in summary["dropped"].items()),
    ]
    head = ["Model, frames/s", "Camera", "Answered", "p50, ms", "p99, ms", "Failed", "Dropped"]
    kind = "RTSP" if isinstance(camera, RtspCamera) else "MJPEG"
    print_table(f"{video.name} over {kind} for {seconds:g} s", head, [row])
    times = [f"{seconds * step / 10:g} s" for step in range(1, 11)]
    print_table("The client's resident memory, MiB", times, [memory])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--frames", type=int, default=150, help="for the speed")
    parser.add_argument("--compared", type=int, default=64, help="frames a video, for the labels")
    parser.add_argument("--overload", type=float, metavar="SECONDS", help="outrun the model")
    parser.add_argument("--camera", type=Path, help="the video for --overload; else the 720p one")
    arguments = parser.parse_args()
    videos = videos_in(arguments.folder)
    video = min(videos, key=lambda path: abs(probe(path).height - 720))
    print_machine("av", "opencv-python-headless", "requests")
    with Client(arguments.url) as client:
        if arguments.overload:
            overload(client, arguments.url, arguments.camera or video, arguments.overload)
        else:
            speed(client, arguments.url, video, arguments.frames, arguments.rounds)
            costs(client, videos, arguments.compared)


if __name__ == "__main__":
    main()
