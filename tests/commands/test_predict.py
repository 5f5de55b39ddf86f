import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from framelane.drawing.colours import label_colour, track_colour
from framelane.media import decode
from support.pictures import NAMES, encode, plain, spot, tops
from support.server import framelane, free_ports
from support.videos import encode_video

AWKWARD = Path(__file__).parents[1] / "awkward"


@pytest.fixture
def clip(tmp_path):
    path = tmp_path / "clip.mp4"
    path.write_bytes(encode_video([plain(number // 10) for number in range(30)], rate=10))
    return path


def test_a_table_for_people_and_a_plot(server, clip):
    plot = clip.with_suffix(".png")
    done = framelane("predict", "colours", clip, "--url", server.url, "--plot", plot)
    rows = [line.split() for line in done.stdout.splitlines()[2:]]
    assert [(row[0], row[1], row[3]) for row in rows] == [
        ("0", "0.00", "red"), ("10", "1.00", "green"), ("20", "2.00", "blue"),
    ]  # fmt: skip
    assert cv2.imread(plot).std() > 0


def test_local_gives_what_the_server_gives(server, store, clip):
    words = ["predict", "colours", clip, "--json", "--fps", 2, "--top-k", 1]
    served = json.loads(framelane(*words, "--url", server.url).stdout)
    assert len(served["results"]) == 6
    assert json.loads(framelane(*words, "--local", "--store", store).stdout) == served


def test_a_folder_goes_in_natural_order(server, tmp_path):
    for channel, number in enumerate((1, 2, 10)):
        (tmp_path / f"{number}.jpg").write_bytes(encode(plain(channel)))
    done = framelane("predict", "colours", tmp_path, "--json", "--url", server.url)
    assert tops(json.loads(done.stdout)) == NAMES


def test_events_and_the_summary_are_shown_and_drawn(server, tmp_path):
    walk, out = tmp_path / "walk.mp4", tmp_path / "out.mp4"
    walk.write_bytes(encode_video(spot((x, 80, x + 60, 160)) for x in range(10, 250, 8)))
    flags = ["--fps", 5, "--lines", "gate:0.5,0,0.5,1", "--annotate", out, "--url", server.url]
    lines = framelane("predict", "bright_box", walk, *flags).stdout.splitlines()
    assert lines[-3:-1] == ["tracks: 1 (1 bright)", "line gate: 0 left, 1 right"]
    assert sum("#1 bright crossed gate going right at 1." in line for line in lines) == 1
    drawn = decode(out)
    assert drawn.times == pytest.approx([n / 5 for n in range(15)])
    assert drawn.frames[-1, 220, 160].min() > 200  # the line
    assert np.abs(drawn.frames[-1, 120, 100] - np.array(track_colour(1))).max() < 90  # the trail


def test_images_are_annotated_one_by_one_and_never_written_over(server, tmp_path):
    photos = [tmp_path / "a.png", tmp_path / "b.png"]
    photos[0].write_bytes(encode(spot((40, 80, 120, 160)), ".png"))
    photos[1].write_bytes(encode(spot((200, 300, 400, 500), size=(600, 500)), ".png"))
    words = ["predict", "bright_box", *photos, "--url", server.url, "--annotate"]
    assert [framelane(*words, tmp_path / "out.png").returncode for _ in range(2)] == [0, 0]
    for name, bottom in (("out-1.png", 160), ("out-2.png", 500)):
        drawn = cv2.imread(tmp_path / name)[..., ::-1]
        rows = np.nonzero((drawn == label_colour("bright")).all(axis=2))[0]
        assert rows.max() == pytest.approx(bottom, abs=6)
    assert "is a source" in framelane(*words, photos[1]).stderr


def test_a_mistake_gets_one_line_and_a_failing_exit(server, clip):
    mistakes = {
        "nobody": ["nobody", clip, "--url", server.url],
        "above 0": ["colours", clip, "--fps", 0, "--url", server.url],
        "missing.mp4": ["colours", "missing.mp4", "--url", server.url],
        "playlist": ["colours", AWKWARD / "playlist.txt", "--url", server.url],
        "framelane serve": ["colours", clip, "--url", f"http://127.0.0.1:{free_ports()}"],
    }
    for says, words in mistakes.items():
        done = framelane("predict", *words)
        [line] = done.stderr.splitlines()
        assert (done.returncode, done.stdout) == (1, "")
        assert says in line


def test_probe_counts_the_frames_that_show():
    facts = json.loads(framelane("probe", AWKWARD / "trimmed.mp4", "--json").stdout)
    assert (facts["kind"], facts["frames"], facts["fps"], facts["codec"]) == (
        "video",
        14,
        10,
        "h264",
    )
    assert "192x128" in framelane("probe", AWKWARD / "rotated_90.mp4").stdout


def test_doctor_says_how_to_mend_a_missing_java(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    done = framelane("doctor")
    [fault] = [line for line in done.stdout.splitlines() if line.startswith("FAIL")]
    assert done.returncode == 1
    assert "Java 17" in fault
