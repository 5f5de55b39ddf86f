"""The things to look at."""

import io

import cv2
import numpy as np
import pytest

from framelane.drawing import PALETTE
from framelane.media import decode
from framelane.wire import InputError, Label, Prediction, Result, Source
from support.plots import plot_timeline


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
