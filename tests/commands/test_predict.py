import json
from pathlib import Path

import cv2
import pytest

from support.pictures import NAMES, encode, plain, tops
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
