import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from framelane.search.index import Scores, open_index
from framelane.search.moments import best_moments
from framelane.search.searcher import bring_up_to_date
from framelane.wire import InputError, Notice, Options, Prediction, Result, Source

NO_PROBE = np.empty(0, np.float32)


def scores(*values):
    seconds = np.arange(len(values), dtype=float)
    return Scores(np.stack([seconds, seconds, seconds + 1], 1), np.float32(values))


def test_the_flanks_of_a_moment_are_not_hits_of_their_own():
    videos = {
        Path("a"): scores(0, 0.4, 0.38, 0.7, 0.95, 1, 0.9, 0.6, 0.62, 0.3, 0, 0, 0.5, 0),
        Path("b"): scores(0.8, 0.79, 0),
    }
    found = [(hit.source.name, hit.time, hit.start, hit.end) for hit in best_moments(videos, 10)]
    assert found == [("a", 5, 4, 7), ("b", 0, 0, 2), ("a", 12, 12, 13)]


def test_a_video_in_which_nothing_changes_is_one_moment():
    [hit] = best_moments({Path("a"): scores(0.1, 0.101, 0.099, 0.1005)}, 10)
    assert (hit.start, hit.end) == (0, 4)


def test_new_weights_are_noticed_by_their_answer(tmp_path):
    with open_index(tmp_path / "index", "model", Options()) as index:
        probes = ([1, 2], [1, 2.0001], [1, 3], [1, 3, 0])
        changed = [index.follow_model({"task": "embed"}, np.float32(probe)) for probe in probes]
    assert changed == [False, False, True, True]


KILLED = """
import os, sys, numpy as np
from pathlib import Path
from framelane.search.index import open_index
from framelane.wire import Options

video, count = Path(sys.argv[2]), 20_000
with open_index(Path(sys.argv[1]), "model", Options()) as index:
    inserts = iter(range(15))
    index._database.set_trace_callback(lambda _: next(inserts, None) is None and os._exit(9))
    index.put(video, video.stat(), np.zeros((count, 3)), np.ones((count, 64), np.float32))
"""


def test_a_kill_in_the_middle_of_a_video_leaves_the_index_as_it_was(tmp_path):
    file, video = tmp_path / "index", tmp_path / "a.mp4"
    video.touch()
    with open_index(file, "model", Options()) as index:
        index.follow_model({}, NO_PROBE)
        index.put(video, video.stat(), np.zeros((2, 3)), np.float32([[3, 4], [0, 1]]))
    assert subprocess.run([sys.executable, "-c", KILLED, file, video]).returncode == 9
    with open_index(file, "model", Options()) as index:
        assert index.scores(video, np.float32([2, 0])).values.tolist() == pytest.approx([0.6, 0])


def test_other_files_and_newer_indexes_are_refused_and_left_alone(tmp_path):
    with open_index(tmp_path / "newer", "model", Options()):
        pass
    for name, change in (("newer", "PRAGMA user_version = 2"), ("other", "CREATE TABLE mine (a)")):
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.execute(change)
    (tmp_path / "notes").write_text("not a database, but long enough to be looked at\n" * 9)
    for name in ("newer", "other", "notes"):
        before = (tmp_path / name).read_bytes()
        with (
            pytest.raises(InputError, match="--index"),
            open_index(tmp_path / name, "m", Options()),
        ):
            pass
        assert (tmp_path / name).read_bytes() == before


def test_a_video_none_of_whose_frames_is_embedded_is_left_out(tmp_path):
    results = [Result(index=0, error=Notice("damaged", "it is cut"))]
    model = SimpleNamespace(
        description=SimpleNamespace(identity="one"),
        without_identity=lambda: {"build": "a"},
        predict=lambda *_: Prediction(model="m", source=Source.of(results), results=results),
        check_unchanged=lambda: None,
    )
    (video := tmp_path / "a.mp4").touch()
    with open_index(tmp_path / "index", "model", Options()) as index:
        assert bring_up_to_date(model, index, [video], Options()) == {video: results[0].error}
        assert not index.has(video, video.stat())
