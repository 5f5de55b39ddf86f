"""The CUDA tests and benchmarks as one table, in under ten minutes and with no network.

Each part runs in a process of its own, so one that fails, hangs or lacks a package costs only its
own rows. This file needs nothing but Python, and Framelane need not be installed.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Each part's title, and its share of the time. What one does not use goes to those after it.
PARTS = {
    "machine": ("Machine", 1),
    "tests": ("CUDA tests", 3),
    "resnet": ("ResNet-18", 3),
    "yolo": ("YOLO .onnx", 2),
    "serving": ("Serving", 9),
}
GRACE = 15  # seconds for a part's servers to stop


def environment(scratch: Path) -> dict[str, str]:
    """Variables with which a process imports this checkout, and stays off the network."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    (scratch / "framelane").mkdir()
    for name in settings["tool"]["setuptools"]["packages"]:
        if name.count(".") == 1:
            folder = name.partition(".")[2]
            (scratch / "framelane" / folder).symlink_to(ROOT / folder)
    paths = [scratch, ROOT / "tests", ROOT / "benchmarks", os.environ.get("PYTHONPATH")]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
        "PATH": f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "ORT_DISABLE_TELEMETRY": "1",
    }


def run_part(name: str, command: list[str], env: dict[str, str], seconds: float) -> str | None:
    """Run one part. Returns what went wrong, if anything did."""
    part = subprocess.Popen(command, cwd=ROOT, env=env, stdout=sys.stderr, start_new_session=True)
    try:
        code = part.wait(seconds)
        return f"failed: the process of {name} ended with {code}" if code else None
    except subprocess.TimeoutExpired:
        return f"failed: stopped after {seconds:.0f} s"
    finally:
        # Its group holds any servers that it has left behind.
        with suppress(ProcessLookupError):
            os.killpg(part.pid, signal.SIGTERM)
            for _ in range(10 * GRACE):
                part.poll()
                os.killpg(part.pid, 0)
                time.sleep(0.1)
            os.killpg(part.pid, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; else all")
    parser.add_argument("--dry-run", action="store_true", help="briefly and on the CPU")
    parser.add_argument("--minutes", type=float, default=10, help="the most that it may take")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    names = [name for name in PARTS if name in (given.parts or PARTS)]
    deadline = time.monotonic() + 60 * given.minutes - 2 * GRACE
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        env, rows = environment(scratch), scratch / "rows.jsonl"
        if given.dry_run:
            env["CUDA_VISIBLE_DEVICES"] = "-1"
        rows.touch()
        for done, name in enumerate(names):
            title, share = PARTS[name]
            print(f"\n## {title}", file=sys.stderr, flush=True)
            seconds = (deadline - time.monotonic()) * share / sum(PARTS[n][1] for n in names[done:])
            device = "cpu" if given.dry_run else "cuda:0"
            command = [sys.executable, "-m", "gpu_parts", name, title, device, folder]
            if fault := run_part(name, command, env, seconds):
                with rows.open("a") as file:
                    print(json.dumps([title, fault]), file=file)
        table = [json.loads(line) for line in rows.read_text().splitlines()]
    if given.dry_run:
        print("\nThis was a dry run on the CPU, so its figures say nothing of a GPU.")
    print()
    for row in (["What", "Result"], ["---", "---"], *table):
        print("| " + " | ".join(cell.replace("|", "/") for cell in row) + " |")
    sys.exit(any(result.startswith(("failed", "not run")) for _, result in table))


if __name__ == "__main__":
    main()
