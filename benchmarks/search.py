"""How long it takes to search frames that are already indexed."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
from timing import print_machine, print_table, take_turns

from framelane.search.index import open_index
from framelane.search.moments import best_moments
from framelane.wire import Options

WIDTH = 768  # as SigLIP's embeddings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    frames = parser.parse_args().frames
    random, rows = np.random.default_rng(0), []
    query = random.standard_normal(WIDTH, np.float32)
    for count in (1, 100, 2000):
        with tempfile.TemporaryDirectory() as folder:
            file, paths = Path(folder, "index"), [Path(folder, f"{n}.mp4") for n in range(count)]
            seconds = np.arange(frames // count, dtype=float)
            with open_index(file, "model", Options()) as index:
                index.follow_model({}, np.empty(0, np.float32))
                for path in paths:
                    path.touch()
                    # Each frame is much like the one before, as in real footage.
                    vectors = random.standard_normal((len(seconds), WIDTH), np.float32).cumsum(0)
                    places = np.stack([seconds, seconds, seconds + 1], 1)
                    index.put(path, path.stat(), places, vectors)

            def search(file: Path = file, paths: list[Path] = paths) -> None:
                with open_index(file, "model", Options()) as index:
                    assert all(index.has(path, path.stat()) for path in paths)
                    assert best_moments({path: index.scores(path, query) for path in paths}, 10)

            took = take_turns({"search": search}, 5)["search"]
            rows.append([f"{count}", f"{took * 1000:.0f}", f"{file.stat().st_size / 1e6:.0f}"])
    print_machine("numpy")
    print_table(f"Searching {frames} frames", ["Videos", "ms", "Index, MB"], rows)


if __name__ == "__main__":
    main()
