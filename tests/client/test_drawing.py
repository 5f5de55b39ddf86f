import cv2
import numpy as np
import pytest

from framelane.drawing import PALETTE, Overlay
from framelane.drawing.canvas import Canvas
from framelane.drawing.colours import track_colour
from framelane.drawing.text import write
from framelane.wire import Box, Prediction, Result, Source
from support.plots import plot_timeline

SIZE = (480, 640)
GREY = np.full((*SIZE, 3), 128, np.uint8)


def where(pixels, colour):
    return (pixels == colour).all(axis=2)


def test_shapes_land_on_a_scaled_frame_and_the_frame_is_left_alone():
    pose = [[900 + 10 * n, 200 + 30 * n, 0.9 * (n != 16)] for n in range(17)]
    mask = [[[200, 400], [400, 400], [400, 600], [200, 600]]]
    boxes = [Box("a", 0.9, (100, 300, 1200, 800), id=1, polygons=mask, keypoints=pose)]
    drawn = Overlay().draw(GREY, Result(index=0, boxes=boxes), (960, 1280))
    assert (GREY == 128).all()
    assert where(drawn, track_colour(1))[[400, 300, 300], [300, 50, 600]].all()
    assert drawn[250, 150, 2] > 160 > drawn[250, 250, 2]  # inside the mask, and beside it
    assert where(drawn, 255)[100, 450]
    assert where(drawn, track_colour(1))[182, 477]  # between a shoulder and its elbow
    assert where(drawn, 128)[340, 530]  # the keypoint that was not seen


def test_tags_never_overlap():
    canvas, corners = Canvas(GREY), np.array([[200, 200], [400, 300]])
    placed = [colour for colour in PALETTE if canvas.tag("     ", corners, colour)]
    assert len(placed) >= 6
    assert len({where(canvas.pixels, colour).sum() for colour in placed}) == 1


def test_every_colour_stands_out_on_grey():
    assert all(max(colour) - min(colour) > 170 for colour in PALETTE)


def test_counts_run_on_and_a_result_counts_once(monkeypatch):
    tags = []
    monkeypatch.setattr(Canvas, "tag", lambda self, text, *_: tags.append(text))
    overlay = Overlay({"gate": (0, 0.5, 1, 0.5)}, {"gate": (0, 0, 1, 0, 1, 1)})
    up, enter = {"type": "cross", "line": "gate", "direction": "up"}, {"type": "enter"}
    overlay.update(Result(index=0, boxes=[], events=[up, enter | {"zone": "gate"}]))
    result = Result(index=1, boxes=[], events=[up, enter | {"zone": "gate"}, {"type": "own"}])
    overlay.draw(GREY, result, SIZE)
    overlay.draw(GREY, result, SIZE)
    overlay.draw(GREY, Result(index=2, boxes=[], events=[{"type": "leave", "zone": "gate"}]), SIZE)
    assert tags[-2:] == ["gate: 1 inside, 2 visits", "gate: 2 up, 0 down"]


def test_trails_follow_tracks_and_are_forgotten():
    overlay = Overlay()
    for n in range(5000):
        x = 50 * (n % 10)
        boxes = [Box("a", 0.9, (x, 200, x + 40, 300), id=n // 10 + 1)]
        overlay.update(result := Result(index=n, time=n / 10, boxes=boxes))
    assert where(overlay.draw(GREY, result, SIZE), track_colour(500))[250, 30:440].all()
    assert len(overlay._trails) <= 4


def test_odd_answers_are_drawn_on_any_frame():
    far = Box("\x1b猫\udc80" * 99, 7, (-1e30, -5, 1e30, 9), polygons=[[], [[-9, -9]]], keypoints=[])
    for frame in (GREY, GREY[:1, :1], GREY[:9, ::-1]):
        for result in (Result(index=0, boxes=[far]), Result(index=0), Result(index=0, labels=[])):
            assert Overlay().draw(frame, result, SIZE).shape == frame.shape


@pytest.mark.parametrize("words", [("кот", "пёс"), ("قطة", "كلب"), ("łąka", "ląka")])
def test_other_scripts_are_told_apart(words):
    pictures = [GREY.copy() for _ in words]
    for picture, word in zip(pictures, words, strict=True):
        write(picture, word, 10, 20, 20, (0, 0, 0))
    assert (pictures[0] != pictures[1]).any()


def test_the_plot_puts_tracks_crossings_and_visits_at_their_times(tmp_path):
    cross = {"type": "cross", "line": "gate", "direction": "up", "id": 3, "time": 7.5}
    leave = {"type": "leave", "zone": "table", "id": 4, "time": 5, "seconds": 2.5}
    results = [
        Result(index=n, time=n, boxes=[], events=[cross, leave] * (n == 9)) for n in range(10)
    ]
    summary = {
        "tracks": [{"id": 2, "label": "car", "start": 0, "end": 10}],
        "lines": {"gate": {"up": 1, "down": 0}},
        "zones": {"table": {"visits": 1, "seconds": 2.5}},
        "segments": [],
    }
    source = Source(kind="video", frames=10, duration=10)
    prediction = Prediction(model="m", source=source, results=results, summary=summary)
    for _ in range(2):  # it knows its own earlier plot
        plot_timeline(prediction, tmp_path / "t.png")
    picture = cv2.imread(tmp_path / "t.png")[..., ::-1]
    track, crossing, visit = (np.nonzero(where(picture, track_colour(n)))[1] for n in (2, 3, 4))
    places = np.array([crossing.mean(), visit.min(), visit.max()])
    assert 10 * (places - track.min()) / np.ptp(track) == pytest.approx([7.5, 2.5, 5], abs=0.03)
