"""Pack ResNet-18, serve it, and send a video and a batch of frames: demo.py [VIDEO]"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import av
import cv2
from skimage import data
from skimage.color import gray2rgb

from framelane.server.setup import busy_port

FRAMELANE = Path(sys.executable).with_name("framelane")
FOLDER = Path(".demo")
# scikit-image ships these photographs, which are under CC0.
PHOTOS = {"cat": data.chelsea, "coffee": data.coffee, "tripod": lambda: gray2rgb(data.camera())}
RATE, SECONDS_EACH = 15, 2


def make_clip(path: Path) -> Path:
    """A slow zoom into each photograph."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=RATE)
        stream.width, stream.height = 640, 428
        for load in PHOTOS.values():
            photo = load()
            for step in range(RATE * SECONDS_EACH):
                top, left = (side * step // 600 for side in photo.shape[:2])
                part = photo[top : photo.shape[0] - top, left : photo.shape[1] - left]
                frame = av.VideoFrame.from_ndarray(cv2.resize(part, (640, 428)), format="rgb24")
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def make_frames() -> list[Path]:
    paths = [FOLDER / f"{name}.jpg" for name in PHOTOS]
    for path, load in zip(paths, PHOTOS.values(), strict=True):
        cv2.imwrite(str(path), load()[:, :, ::-1])
    return paths


def run(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ framelane {' '.join(words)}", flush=True)
    began = time.perf_counter()
    if subprocess.run([FRAMELANE, *words], check=False).returncode:
        sys.exit(1)
    print(f"({time.perf_counter() - began:.1f} s)", flush=True)


def main() -> None:
    store = FOLDER / "store"
    store.mkdir(parents=True, exist_ok=True)
    own = Path(sys.argv[1]) if len(sys.argv) > 1 else None
    video = own or make_clip(FOLDER / "clip.mp4")
    run("probe", video)
    run("pack", "timm/resnet18.a1_in1k", "--name", "resnet18")
    # A store of its own keeps the demo quick, whatever else has been packed.
    (store / "resnet18.mar").unlink(missing_ok=True)
    os.symlink(Path("model_store/resnet18.mar").resolve(), store / "resnet18.mar")

    port = next(port for port in range(8080, 9080, 10) if not busy_port("127.0.0.1", port))
    words = ["serve", "--store", str(store), "--port", str(port)]
    print(f"\n$ framelane {' '.join(words)}", flush=True)
    with subprocess.Popen([FRAMELANE, *words], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            print(server.stdout.readline() or sys.exit(1), end="")
            if not own:
                print(f"\nThe clip shows {SECONDS_EACH} s each of: {', '.join(PHOTOS)}")
            url = f"http://127.0.0.1:{port}"
            drawn = FOLDER / "answers.mp4"
            drawn.unlink(missing_ok=True)
            run("predict", "resnet18", video, "--segments", "--annotate", drawn, "--url", url)
            run("predict", "resnet18", *make_frames(), "--url", url)
            print(f"\nPlay {drawn} to see each answer on its frame.")
            if sys.stdin.isatty() and sys.stdout.isatty():
                with suppress(EOFError, KeyboardInterrupt):
                    input(f"Open {url} and drop {video} on the page. Press Enter to stop. ")
        finally:
            server.terminate()
    print(
        "The server has stopped. To use the page, run `make serve` and open http://127.0.0.1:8080"
    )


if __name__ == "__main__":
    main()
