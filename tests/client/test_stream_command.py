"""The stream command, and the files that it writes."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import numpy as np
import pytest

from framelane.client.outputs.writers import CSV_HEADER, csv_rows, json_line
from framelane.wire import Box, Label, Notice, Result
from support.cameras import MjpegCamera, balanced, wait_for
from support.forking import forked
from support.videos import jpeg, remux


def test_stdin_to_json_lines(command, video, colours):
    piped = remux(video.read_bytes(), "mpegts")
    done = subprocess.run(command("colours", "-", "--fps", 4), input=piped, capture_output=True)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    colours.check(map(Result.from_dict, lines), range(0, 60, 5))
    assert {line["source"] for line in lines} == {"stdin"}
    assert done.returncode == 0
    assert b"12 captured = 12 answered" in done.stderr


def test_ctrl_c_drains_and_writes_the_summary(command, colours, tmp_path):
    out, summary = tmp_path / "out.csv", tmp_path / "summary.json"
    with MjpegCamera([jpeg(frame) for frame in colours.frames(3)]) as camera:
        words = command("colours", camera.url, "--top-k", 1, "--out", out, "--summary", summary)
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
            try:
                wait_for(lambda: out.exists() and out.read_text().count("\n") > 10, 30)
            finally:
                process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=20)[1]
    counts = balanced(json.loads(summary.read_text()))
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert (process.returncode, len(rows)) == (0, counts["answered"])
    assert all(row["label"] == colours.name(int(row["index"])) for row in rows)
    assert "stopped" not in counts["dropped"]
    assert f"{counts['captured']} captured" in errors


def test_a_terminal_shows_the_live_table(command, video):
    ours, theirs = pty.openpty()
    settings = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        command("colours", video, "--segments"), stdout=theirs, stderr=theirs, env=settings
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    for words in (b"latency", b"colours.mp4", b"done", b"blue", b"60 answered", b"0 segments"):
        assert words in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("colors", "VIDEO"), "named colors"),
        (("colours", "VIDEO", "--out", "VIDEO"), "written over"),
    ],
)
def test_a_mistake_gets_one_line(command, video, words, message):
    words = [video if word == "VIDEO" else word for word in words]
    done = subprocess.run(forked(command(*words)), capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr


def test_text_stays_text_in_csv():
    label = '=HYPERLINK("x"), 007\nné'
    results = [
        Result(source="@door", index=0, time=0.5, labels=[Label(label, 0.5), Label("007", 0.25)]),
        Result(source="a", index=1, boxes=[Box("cat", 0.5, (-1, 2, 3, 4))]),
        Result(source="a", index=2, error=Notice("damaged", "cut")),
        Result(source="a", index=3, embedding=[0.5, 1]),
    ]
    file = io.StringIO(CSV_HEADER + "".join(map(csv_rows, results)), newline="")
    rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert [row["label"] for row in rows] == [f"'{label}", "007", "cat", "", ""]
    assert (rows[0]["source"], rows[2]["x1"], rows[3]["error"]) == ("'@door", -1, "damaged: cut")
    assert json.loads(rows[4]["other"]) == {"embedding": [0.5, 1]}


def test_json_lines_stay_valid_for_raw_outputs():
    line = json_line(Result(index=0, extra={"y": np.array([1, np.nan])}))
    assert line == '{"index":0,"time":null,"y":[1.0,null]}\n'


def test_a_rerun_keeps_the_earlier_files_and_a_failed_run_changes_none(command, video, tmp_path):
    def run(source, *words):
        flags = ("--out", "r.csv", "--summary", "s.json", "--annotate", "a.mp4")
        done = subprocess.run(forked(command("colours", source, *flags, *words)), cwd=tmp_path)
        return done.returncode, {path.name: path.read_bytes() for path in tmp_path.glob("?.*")}

    _, first = run(video, "--every", 30)
    (tmp_path / "broken.mp4").write_bytes(video.read_bytes()[:40])
    assert run("broken.mp4") == (1, first)
    code, second = run(video, "--every", 20)
    assert (code, len(first), len(second)) == (0, 3, 6)
    assert all(second[f"{name}.old"] == data != second[name] for name, data in first.items())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--out", "a.mp4"), "--out a.mp4 holds media"),
        (("--annotate", "a.mp4"), "annotate a.mp4 holds media"),
        (("--out", "x", "--summary", "./x"), "same file as --out"),
        (("--out", "x.mp4", "--annotate", "x.mp4"), "same file as annotate"),
        (("--summary", "missing/x"), "missing/x: No such file"),
        (("--out", "/dev/full"), "/dev/full: No space"),
        (("--annotate", "full.mp4"), "full.mp4: No space"),
    ],
)
def test_an_output_that_cannot_be_used_is_named(command, video, tmp_path, words, message):
    (tmp_path / "a.mp4").write_bytes(video.read_bytes())
    (tmp_path / "full.mp4").symlink_to("/dev/full")
    words = command("colours", video, "--every", 30, *words)
    done = subprocess.run(forked(words), cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert message in done.stderr.splitlines()[-1]
    assert sorted(os.listdir(tmp_path)) == ["a.mp4", "full.mp4"]
    assert (tmp_path / "a.mp4").read_bytes() == video.read_bytes()


def test_both_outputs_may_be_a_redirected_stdout(command, video, tmp_path):
    flags = ("--every", 60, "--out", "/dev/stdout", "--summary", "/dev/stdout")
    (tmp_path / "log").write_text("before\n")
    with (tmp_path / "log").open("a") as log:
        subprocess.run(command("colours", video, *flags), stdout=log, check=True)
    before, result, summary = (tmp_path / "log").read_text().split("\n", 2)
    assert (before, json.loads(result)["index"], json.loads(summary)["answered"]) == (
        "before",
        0,
        1,
    )


def test_csv_keeps_every_field_beside_ours():
    box = Box("cat", 0.5, (1, 2, 3, 4), id=7, keypoints=[[1, 2, 1]], extra={"x1": "a", "note": 1})
    events = [{"type": "enter", "zone": "door", "id": 7}]
    raw = {"labels": np.array([3, 4]), "boxes": [[1.5]], "time": "late"}
    text = CSV_HEADER + csv_rows(Result(index=0, time=1, extra=raw))
    text += csv_rows(Result(index=1, boxes=[box, box], events=events, extra={"note": 2}))
    file = io.StringIO(text, newline="")
    first, second, third = reader = csv.DictReader(file)
    assert reader.fieldnames[11:] == ["error", "other", "id", "at", "events"]
    assert (first["label"], first["time"]) == ("", "1")
    assert json.loads(first["other"]) == {"labels": [3, 4], "boxes": [[1.5]], "time": "late"}
    other = {"note": 2, "keypoints": [[1, 2, 1]], "x1": "a", "box.note": 1}
    assert (second["x1"], second["id"], json.loads(second["other"])) == ("1", "7", other)
    assert (json.loads(second["events"]), third["events"]) == (events, "")
