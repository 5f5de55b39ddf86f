"""Speeds in drawn scenes: a pinhole camera above a road, and boxes with a detector's jitter."""

import numpy as np
import pytest

from framelane.analysis import analyse
from framelane.drawing import Overlay
from framelane.wire import Box, InputError, Options, Result

SIZE = (720, 1280)
SQUARE = "0.4,0.2,0,60|0.6,0.2,8,60|0.9,0.9,8,0|0.1,0.9,0,0"


def project(x, y, z=0.0, height=8.0, tilt=0.25, focal=1100):
    """The pixel of a point that is x metres to the right, y ahead and z up."""
    depth = y * np.cos(tilt) + (height - z) * np.sin(tilt)
    down = (height - z) * np.cos(tilt) - y * np.sin(tilt)
    return 640 + focal * x / depth, 360 + focal * down / depth


GROUND = [
    [project(x, y)[0] / 1280, project(x, y)[1] / 720, x, y]
    for x, y in [(-6, 18), (6, 18), (6, 70), (-6, 70)]
]


def film(place, seconds, fps, jitter=0.03, seed=0):
    """Results for a car whose middle is at `place(time)`. Its box is cut by the frame's edge."""
    random, results = np.random.default_rng(seed), []
    for index in range(round(seconds * fps)):
        x, y = place(index / fps)
        corners = np.array(
            [project(x + a, y + b, z) for a in (-0.9, 0.9) for b in (-2.2, 2.2) for z in (0, 1.5)]
        )
        box = np.r_[corners.min(0), corners.max(0)]
        box += random.normal(0, jitter, 4) * np.tile(box[2:] - box[:2], 2)
        box = box.clip(0, [1280, 720, 1280, 720])
        boxes = [Box("car", 0.85, tuple(box.tolist()))] if (box[2:] - box[:2]).min() > 8 else []
        results.append(Result(index=index, time=index / fps, boxes=boxes))
    return results


def speeds(results, **options):
    tracks = analyse(results, SIZE, ground=GROUND, **options).summary["tracks"]
    return [track.get("speed_kmh") for track in tracks]


@pytest.mark.parametrize("fps", [30, 10])
@pytest.mark.parametrize("way", [1, -1])
def test_speeds_from_30_to_130_are_within_five_percent(fps, way):
    for seed, kmh in enumerate([30, 50, 70, 90, 110, 130]):
        start, lane, step = (110, 8)[way > 0], seed % 3 * 3 - 3, way * kmh / 3.6
        results = film(lambda t: (lane, start + step * t), 102 / abs(step), fps, seed=seed)  # noqa: B023
        assert speeds(results) == [pytest.approx(kmh, rel=0.05)]


def test_a_car_that_turns_back_has_the_speed_that_it_drove():
    def circle(t):
        return 8 * np.cos(t * 5 / 8), 32 + 8 * np.sin(t * 5 / 8)

    assert speeds(film(circle, 10, 15, jitter=0.01)) == [pytest.approx(18, rel=0.1)]


def test_a_parked_car_is_not_given_its_jitter_as_a_speed():
    assert speeds(film(lambda t: (0, 30), 20, 10)) == [pytest.approx(0, abs=1)]


def test_a_track_that_is_too_short_or_too_far_has_no_speed():
    assert speeds(film(lambda t: (0, 40 - 20 * t), 0.2, 30)) == [None]
    assert speeds(film(lambda t: (0, 170 - 10 * t), 0.7, 10, jitter=0.05)) == [None]


def test_boxes_that_an_obstacle_shortens_hardly_count():
    results = film(lambda t: (0, 70 - 20 * t), 2.6, 30, jitter=0.01)
    for result in results[55:65]:
        x1, y1, x2, y2 = result.boxes[0].box
        result.boxes[0] = Box("car", 0.7, (x1, y1, x2, y2 - 0.25 * (y2 - y1)))
    assert speeds(results) == [pytest.approx(72, rel=0.03)]


def test_events_and_boxes_have_the_speed_of_the_record_and_it_is_drawn():
    results = film(lambda t: (0, 70 - 20 * t), 3, 15)
    everywhere = {"road": [0, 0, 1, 0, 1, 1, 0, 1]}
    found = analyse(results, SIZE, ground=GROUND, lines={"a": [0, 0.5, 1, 0.5]}, zones=everywhere)
    [record] = found.summary["tracks"]
    events = [event for result in found.results for event in result.events]
    assert [event["speed_kmh"] for event in events] == [record["speed_kmh"]] * 3
    shown, plain = found.results[20], analyse(found, track=True).results[20]
    assert shown.boxes[0].extra == {"speed_kmh": record["speed_kmh"]}
    assert plain.boxes[0].extra == {}
    frame = np.zeros((*SIZE, 3), np.uint8)
    inked = [Overlay().draw(frame, result, SIZE).any(2).sum() for result in (shown, plain)]
    assert inked[0] > inked[1]


def test_a_live_event_waits_a_moment_for_its_speed(play):
    frames = [[Box("car", 0.9, (100 + 20 * n, 200, 160 + 20 * n, 240))] for n in range(30)]
    ground = ((0, 0, 0, 0), (1, 0, 100, 0), (1, 1, 100, 50), (0, 1, 0, 50))
    run = play(frames, ground=ground, zones={"all": (0, 0, 1, 0, 1, 1, 0, 1)})
    assert [(event["type"], event["speed_kmh"]) for event in run.events] == [
        ("enter", 72),
        ("leave", 72),
    ]


def test_images_with_no_times_give_no_speed_and_say_why():
    results = [Result(index=r.index, boxes=r.boxes) for r in film(lambda t: (0, 60 - t), 3, 10)]
    found = analyse(results, SIZE, ground=GROUND)
    assert "speed_kmh" not in found.summary["tracks"][0]
    assert [warning.code for warning in found.warnings] == ["no_times"]


def test_ground_implies_tracks_and_survives_a_query():
    options = Options.parse({"ground": GROUND})
    assert options.tracks
    assert (
        Options.parse({"ground": options.to_query().partition("=")[2].replace("%7C", "|")})
        == options
    )
    assert Options(track=False).over(options).ground is None


@pytest.mark.parametrize(
    ("ground", "words"),
    [
        (SQUARE.rpartition("|")[0], "4 to 100 points"),
        ([[0, 0, 0]] * 4, "4 to 100 points"),
        (SQUARE.replace("0.4,", "nan,"), "4 to 100 points"),
        (7, "4 to 100 points"),
        ("400,200,0,60|600,200,8,60|900,700,8,0|100,700,0,0", "divide pixels"),
        ("0.1,0.1,0,0|0.3,0.3,8,0|0.6,0.6,8,9|0.1,0.9,0,9", "in the frame, all or all but one"),
        ("0.4,0.2,0,0|0.6,0.2,0,10|0.9,0.9,0,20|0.1,0.9,0,30", "on the ground, all or all but"),
        (SQUARE.replace("0.6,0.2", "0.4,0.2"), "in a line or the same"),
        ("0.4,0.2,0,60|0.6,0.2,8,60|0.9,0.9,0,0|0.1,0.9,8,0", "swapped"),
        (SQUARE + "|0.5,0.7,4,30|0.5,0.2,4,60|0.5,0.9,4,0", "measure again"),
    ],
)
def test_points_that_make_no_plane_are_refused_with_the_cause(ground, words):
    with pytest.raises(InputError, match=words):
        Options.parse({"ground": ground})
