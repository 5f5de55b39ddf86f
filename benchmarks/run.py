"""Run the named benchmarks one after another, and pack what they need first."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from peers.servers import pack_peers

from framelane.media.threads import cores
from support.server import Server, framelane

NEEDS_NO_MODEL = ("decoding", "memory", "shards", "tracking", "search", "fleet", "events")
NEEDS_YOLOX = ("detector", "adaptive")


def script(name: str, *arguments: object) -> None:
    print(f"\n## {name}\n", flush=True)
    path = Path(__file__).with_name(f"{name}.py")
    subprocess.run([sys.executable, path, *map(str, arguments)], check=True)


def pack(source: str | Path, name: str, store: Path, *how: str) -> None:
    if not (store / f"{name}.mar").exists():
        done = framelane("pack", source, "--name", name, "--store", store, *how)
        if done.returncode:
            sys.exit(done.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--yolox", type=Path, help="yolox_nano.onnx, for the detector rows")
    parser.add_argument("--motorway", type=Path, help="Traffic.mp4, for the counts")
    arguments = parser.parse_args()
    folder, store = arguments.folder, arguments.store.resolve()
    peers = ("--peers", store.parent / "peers")  # `make bench` installs the tracker there
    for name in arguments.names:
        if name in NEEDS_NO_MODEL:
            script(name, *([folder] if name == "decoding" else []))
            continue
        if name in ("counting", "cost"):
            if arguments.yolox and arguments.motorway:
                more = (folder, *peers, "--made", store.parent) if name == "cost" else ()
                script(name, arguments.motorway, arguments.yolox, *more)
            else:
                print(f"\n{name} is left out: give YOLOX and MOTORWAY=path/to/Traffic.mp4")
            continue
        if name in NEEDS_YOLOX:
            if arguments.yolox:
                script(name, folder, arguments.yolox, *(peers if name == "adaptive" else ()))
            else:
                print(f"\n{name} is left out: give YOLOX=path/to/yolox_nano.onnx")
            continue
        pack("timm/resnet18.a1_in1k", "resnet18", store)
        if name == "tuning":
            pack("facebook/detr-resnet-50", "detr", store)
            if arguments.yolox:
                pack(arguments.yolox, "yolox", store, "--family", "yolox", "--labels", "coco")
            models = ["resnet18", "detr", *["yolox"] * bool(arguments.yolox)]
            script(name, folder, *(store / f"{model}.mar" for model in models))
            continue
        if name == "agreement":
            pack("facebook/dinov2-small", "dinov2", store)
        if name != "streaming":
            chart = ["--chart", store.parent / "serving.png"] if name == "serving" else []
            script(name, folder, "--store", store, *chart)
            continue
        pack_peers(store)
        with (
            tempfile.TemporaryDirectory(dir=store) as scratch,
            Server(store, scratch, ["resnet18", "stock"], cores()) as server,
        ):
            script(name, folder, "--url", server.url)


if __name__ == "__main__":
    main()
