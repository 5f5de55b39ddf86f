"""The command, and the things to look at."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import cv2
import numpy as np
import pytest
import requests

from framelane.client.outputs.drawing import PALETTE
from framelane.client.outputs.plot import plot_timeline
from framelane.client.outputs.writers import Csv, JsonLines
from framelane.media import decode
from framelane.wire import Box, InputError, Label, Notice, Prediction, Result, Source
from support.cameras import MjpegCamera, Watcher, balanced, need, wait_for
from support.server import FRAMELANE
from support.videos import jpeg, remux


@pytest.fixture
def command(server):
    return lambda *words: [FRAMELANE, "stream", "--url", server.url, *map(str, words)]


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
    with subprocess.Popen(command("colours", video), stdout=theirs, stderr=theirs, env=settings):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    for words in (b"latency", b"colours.mp4", b"done", b"blue", b"60 answered"):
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
    done = subprocess.run(command(*words), capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr


@pytest.mark.parametrize("passthrough", [False, True])
def test_the_annotated_video_keeps_its_times(client, video, colours, tmp_path, passthrough):
    out = tmp_path / "out.mp4"
    list(client.stream("colours", video, every=4, annotate=out, passthrough=passthrough))
    clip = decode(out)
    assert clip.times == pytest.approx([n / 5 for n in range(15)])
    assert [int(frame[-4, -4].argmax()) for frame in clip.frames] == [
        n % 3 for n in range(0, 60, 4)
    ]
    assert all(frame[:14, :60].min(axis=2).max() > 150 for frame in clip.frames)  # white letters


def test_boxes_are_drawn_in_place_for_each_source(client, tmp_path):
    frames = np.zeros((2, 361, 641, 3), np.uint8)
    frames[:, 120:240, 280:400] = 255
    first, *_ = client.stream("bright_box", [frames, frames], annotate=tmp_path / "out.mp4")
    box = first.boxes[0]
    for name in ("out-1.mp4", "out-2.mp4"):
        row = decode(tmp_path / name).frames[0, 180].astype(int)
        coloured = np.flatnonzero(np.ptp(row, axis=1) > 12)
        assert (coloured[0], coloured[-1]) == pytest.approx((box.box[0], box.box[2]), abs=5)


def test_the_preview_page_shows_each_stream(client, colours, tmp_path):
    browser = [need("chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
    browser += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    browser += [f"--user-data-dir={tmp_path}", "--virtual-time-budget=1000", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        browser.append("--no-sandbox")
    red, _, blue = map(jpeg, colours.frames(3))
    with MjpegCamera([red], rate=5) as one, MjpegCamera([blue], rate=5) as two:
        stream = client.stream("colours", {"<i>door": one.url, "yard": two.url}, preview=True)
        with Watcher(stream) as watcher:
            wait_for(lambda: watcher.of("<i>door") and watcher.of("yard"))
            url = stream.preview_url
            page = subprocess.run(
                [*browser, url], capture_output=True, text=True, timeout=90
            ).stdout
            assert requests.get(url, headers={"Host": "example.test"}).status_code == 403
    assert url.startswith("http://127.0.0.1:")
    # The page writes a picture's size once the browser has decoded it.
    assert 'alt="yard, 128x96"' in page
    for words in ("<b>&lt;i&gt;door</b><span>red ", "<b>yard</b><span>blue "):
        assert words in page


def test_text_stays_text_in_csv():
    label = '=HYPERLINK("x"), 007\nné'
    results = [
        Result(source="@door", index=0, time=0.5, labels=[Label(label, 0.5), Label("007", 0.25)]),
        Result(source="a", index=1, boxes=[Box("cat", 0.5, (-1, 2, 3, 4))]),
        Result(source="a", index=2, error=Notice("damaged", "cut")),
        Result(source="a", index=3, embedding=[0.5, 1]),
    ]
    writer = Csv(file := io.StringIO(newline=""))
    for result in results:
        writer.write(result)
    file.seek(0)
    rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert [row["label"] for row in rows] == [f"'{label}", "007", "cat", "", ""]
    assert (rows[0]["source"], rows[2]["x1"], rows[3]["error"]) == ("'@door", -1, "damaged: cut")
    assert json.loads(rows[4]["other"]) == {"embedding": [0.5, 1]}


def test_json_lines_stay_valid_for_raw_outputs():
    JsonLines(file := io.StringIO()).write(Result(index=0, extra={"y": np.array([1, np.nan])}))
    assert file.getvalue() == '{"index":0,"time":null,"y":[1.0,null]}\n'


@pytest.mark.parametrize("timed", [True, False])
def test_the_timeline_puts_each_label_at_its_time(tmp_path, timed):
    results = [
        Result(index=n, time=n / 2 if timed else None, labels=[Label("ab"[n >= 15], 0.9)])
        for n in range(20)
    ]
    source = Source(kind="video", frames=20, duration=10 if timed else None)
    plot_timeline(Prediction(model="m", source=source, results=results), tmp_path / "t.png")
    picture = cv2.imread(str(tmp_path / "t.png"))[..., ::-1]
    a, b = (np.flatnonzero((picture == colour).all(axis=2).any(axis=0)) for colour in PALETTE[:2])
    assert a[-1] < b[0]
    assert len(a) / len(b) == pytest.approx(3, rel=0.05)


def test_a_timeline_needs_labels(tmp_path):
    source, results = Source(kind="images", frames=1), [Result(index=0, embedding=[1])]
    with pytest.raises(InputError, match="no labels or boxes"):
        plot_timeline(Prediction(model="m", source=source, results=results), tmp_path / "t.png")


def test_a_rerun_keeps_the_earlier_files_and_a_failed_run_changes_none(command, video, tmp_path):
    def run(source, *words):
        flags = ("--out", "r.csv", "--summary", "s.json", "--annotate", "a.mp4")
        done = subprocess.run(command("colours", source, *flags, *words), cwd=tmp_path)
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
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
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


@pytest.mark.parametrize("suffix", [".mov", ".mkv"])
def test_annotate_replaces_its_own_video_unless_that_is_a_source(client, video, tmp_path, suffix):
    out = tmp_path / f"out{suffix}"
    for _ in range(2):
        list(client.stream("colours", video, every=30, annotate=out))
    assert len(decode(f"{out}.old").frames) == 2
    with out.open("rb") as file:
        for source in ({"door": out}, out.as_uri(), file):
            with pytest.raises(InputError, match="is a source"):
                client.stream("colours", source, annotate=out)


def test_a_warning_in_python_spells_out_escape_codes(client, video, caplog):
    with pytest.raises(InputError):
        list(client.stream("colours", {"\x1b[2J": io.BytesIO(b"junk"), "b": video}, every=60))
    assert caplog.messages[0].startswith(r"\x1b[2J: ")
