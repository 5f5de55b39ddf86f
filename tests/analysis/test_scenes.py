"""Tracks, lines and zones on drawn scenes."""

import gc
import json
import math
import random
import subprocess
import sys
from dataclasses import replace

import pytest

from framelane.analysis import Chain, Tracker, stages_for
from framelane.wire import Box, Label, Notice, Options, Result

GATE = {"gate": (0, 0.5, 1, 0.5)}  # at y = 250
BAY = {"bay": (0.4, 0.2, 0.8, 0.2, 0.8, 0.8, 0.4, 0.8)}  # x from 400 to 800, y from 100 to 400
FAILED = {"error": Notice("damaged", "a bad frame")}


def at(x, y, label="car", score=0.9, width=80, height=80):
    return Box(label, score, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))


def kinds(run):
    return [event.get("direction", event["type"]) for event in run.events]


def test_a_tracker_needs_no_start_and_changes_only_the_ids():
    boxes = [at(500, 100, score=0.3), Box("person", 0.9, (10, 20, 50, 120), extra={"a": 1})]
    result = Tracker().update(Result(index=0, time=0.0, boxes=boxes))
    assert result.boxes == [boxes[0], replace(boxes[1], id=1)]
    assert boxes[1].id is None


@pytest.mark.parametrize("fps", [30, 5, 2, 1])
def test_objects_that_pass_each_other_keep_their_ids(play, fps):
    steps = [60 * index / fps for index in range(10 * fps)]
    run = play([[at(200 + step, 240), at(800 - step, 260)] for step in steps], fps)
    assert run.ids == [[1, 2]] * len(steps)


@pytest.mark.parametrize(("dropped", "ids"), [(0, [1]), (3, [1, 2])])
def test_one_who_vanished_among_dropped_frames_is_not_taken_for_the_next(play, dropped, ids):
    times = [n / 5 for n in range(150) if not 20 <= n / 5 < 20 + dropped]
    run = play(
        [{"time": time, "boxes": [] if 20 <= time < 26 else [at(500, 100)]} for time in times]
    )
    assert [track["id"] for track in run.summary["tracks"]] == ids


def spans(run):
    return [(t["id"], t["label"], t["start"], t["end"]) for t in run.summary["tracks"]]


def test_a_fast_object_is_followed_through_dropped_frames_though_its_boxes_never_overlap(play):
    times = [0, 0.2, 0.4, 1.0, 1.2, 1.8]
    run = play([{"time": time, "boxes": [at(50 + 480 * time, 100)]} for time in times])
    assert spans(run) == [(1, "car", 0, 1.8)]


@pytest.mark.parametrize("fps", [25, 5, 2, 1])
def test_an_object_that_stops_starts_and_turns_back_at_once_keeps_its_id(play, fps):
    x, frames = 100, []
    for speed in 80, 0, 80, -80, 0:
        for _ in range(4 * fps):
            x += speed / fps
            frames.append([at(x, 250)])
    assert play(frames, fps).ids == [[1]] * len(frames)


def test_a_track_outlasts_changes_of_label_and_takes_the_commonest(play):
    labels = ["bus", "car", "phone", "car", "bus", "car"]
    run = play([[at(500, 200 + 20 * i, label)] for i, label in enumerate(labels)], lines=GATE)
    assert spans(run) == [(1, "car", 0, 0.5)]


def test_empty_and_broken_boxes_cost_the_others_nothing(play):
    odd = [Box("car", 0.9, (5, 5, 5, 5)), Box("car", 0.9, (math.nan, 0, 9, 9))]
    assert play([[at(500, 200), *odd]] * 3).ids == [[1, 2, None]] * 3
    assert play([odd[1:]] * 2).ids == [[None]] * 2


@pytest.mark.parametrize(
    ("line", "move", "direction"),
    [
        ((0, 0.5, 1, 0.5), (0, 1), "down"),
        ((0, 0.5, 1, 0.5), (0, -1), "up"),
        ((0.5, 0, 0.5, 1), (1, 0), "right"),
        ((0.5, 0, 0.5, 1), (-1, 0), "left"),
        ((0, 0, 1, 1), (0, 1), "down"),  # wider than tall in pixels
        ((0.6, 0, 0.4, 1), (1, 0), "right"),
    ],
)
def test_a_crossing_has_its_direction_and_time_whichever_end_comes_first(
    play, line, move, direction
):
    frames = [[at(500 + move[0] * step, 250 + move[1] * step)] for step in range(-105, 100, 10)]
    for points in line, line[2:] + line[:2]:
        run = play(frames, lines={"gate": points})
        where = {"type": "cross", "line": "gate", "direction": direction}
        assert run.events == [{**where, "id": 1, "label": "car", "time": 1.05}]
        assert not run.closing
        assert sorted(run.summary["lines"]["gate"].values()) == [0, 1]


def test_passing_beyond_the_end_of_a_line_is_no_crossing(play):
    frames = [[at(200, y), at(700, y)] for y in range(100, 400, 10)]
    run = play(frames, lines={"gate": (0, 0.5, 0.5, 0.5)})
    assert [event["id"] for event in run.events] == [1]


@pytest.mark.parametrize(
    ("afterwards", "expected"),
    [(range(260, 400, 10), ["down"]), (range(240, 100, -10), []), ([253], ["down"])],
)
def test_a_box_that_jitters_on_a_line_crosses_at_most_once(play, afterwards, expected):
    path = [*range(100, 250, 10), *[242, 258] * 30, *afterwards]
    assert kinds(play([[at(500, y)] for y in path], lines=GATE)) == expected


def test_there_and_back_is_two_crossings(play):
    path = [250 - 100 * math.cos(index / 10) for index in range(63)]
    assert kinds(play([[at(500, y)] for y in path], lines=GATE)) == ["down", "up"]


def test_a_faint_object_that_crosses_before_it_has_an_id_is_counted(play):
    run = play([[at(500, y, score=0.26)] for y in range(240, 400, 20)], lines=GATE)
    assert run.ids[:2] == [[None], [None]]
    assert [event["time"] for event in run.events] == [0.05]


def test_two_labels_on_one_object_count_once(play):
    frames = [
        [at(500, y, "car", 0.9), at(503, y + 2, "truck", 0.85 + y % 20 / 100)]
        for y in range(20, 480, 10)
    ]
    run = play(frames, lines=GATE, zones=BAY)
    assert kinds(run) == ["enter", "down", "leave"]
    assert all(set(ids) == {1, None} for ids in run.ids)


def test_a_faint_box_on_part_of_an_object_is_no_visitor(play):
    person = at(600, 250, "person", height=200)
    run = play([[person, at(600, 320, "skateboard", 0.3, 50, 50)]] * 50, zones=BAY)
    assert run.summary["zones"]["bay"]["visits"] == 1


def test_a_fair_box_that_is_always_partly_hidden_is_a_visitor(play):
    run = play([[at(600, 250), at(640, 250, score=0.7)]] * 20, zones=BAY)
    assert [event["time"] for event in run.events if event["type"] == "enter"] == [0, 0]


def test_a_camera_that_never_answers_has_counts_of_zero():
    assert Chain(stages_for(Options(lines=GATE, zones=BAY, segments=True))).summary() == {
        "tracks": [],
        "lines": {"gate": {"up": 0, "down": 0}},
        "counts": [],
        "zones": {"bay": {"visits": 0, "seconds": 0}},
        "segments": [],
    }


def test_a_visit_runs_from_edge_to_edge(play):
    run = play([[at(x, 250)] for x in range(305, 950, 10)], zones=BAY)
    who = {"zone": "bay", "id": 1, "label": "car"}
    assert run.events == [
        {"type": "enter", **who, "time": 0.95},
        {"type": "leave", **who, "time": 4.95, "seconds": 4.0},
    ]
    assert not run.closing
    assert run.summary["zones"] == {"bay": {"visits": 1, "seconds": 4.0}}


def test_the_notch_of_a_zone_is_outside_it(play):
    ell = {"ell": (0, 0, 1, 0, 1, 0.4, 0.4, 0.4, 0.4, 1, 0, 1)}
    run = play([[at(700, 400), at(200, 400)]] * 10, zones=ell)
    assert [event["id"] for event in run.events] == [2, 2]


@pytest.mark.parametrize(("fps", "missed"), [(30, 45), (3, 4), (1, 2), (0.2, 2), (None, 2)])
def test_a_short_miss_does_not_end_a_visit(play, fps, missed):
    stay = [[at(600, 250)]] * 10
    assert kinds(play(stay + [[]] * missed + stay, fps, zones=BAY)) == ["enter", "leave"]


def test_a_long_absence_ends_a_visit_at_its_last_sighting(play):
    stay = [[at(600, 250)]] * 31
    run = play(stay + [[]] * 50 + stay, zones=BAY)
    assert [(event["id"], event["time"]) for event in run.events] == [
        (1, 0), (1, 3), (2, 8.1), (2, 11.1)
    ]  # fmt: skip


@pytest.mark.parametrize("fps", [30, 1, 0.2, None])
def test_a_one_frame_ghost_starts_no_visit(play, fps):
    run = play([[], [at(600, 250, score=0.99)], *[[]] * 99] * 3, fps, zones=BAY)
    assert run.events == []
    assert run.summary["zones"] == {"bay": {"visits": 0, "seconds": 0}}


def test_a_car_parked_on_an_edge_and_a_line_does_not_alert_again(play):
    noise = random.Random(0)
    frames = [
        [at(402 + noise.uniform(-6, 6), 250 + noise.uniform(-6, 6))] * (noise.random() > 0.2)
        for _ in range(600)
    ]
    assert kinds(play(frames, 2, lines=GATE, zones=BAY)) == ["enter", "leave"]


def test_a_parked_car_that_is_hidden_for_a_while_does_not_alert_again(play):
    arriving = [[at(x, 250)] for x in range(200, 600, 20)]
    parked = [[at(600, 250)]] * 300
    covered = [[Box("car", 0.8, (x, 210, 640, 290))] for x in range(560, 620, 10)]
    run = play(arriving + parked + covered + [[]] * 100 + covered[::-1] + parked, 5, zones=BAY)
    assert kinds(run) == ["enter", "leave"]


def test_a_car_that_drives_into_a_space_is_not_the_one_that_stood_there(play):
    parked = [[at(600, 250)]] * 300
    arriving = [[at(x, 250)] for x in range(200, 600, 20)]
    run = play(parked + [[]] * 20 + arriving + parked[:20], 5, zones=BAY)
    assert run.summary["zones"]["bay"]["visits"] == 2


def test_no_track_spans_a_reconnect_and_open_visits_close():
    chain = Chain(stages_for(Options(lines=GATE, zones=BAY)))
    for first, y, number in (0, 230, 1), (10, 270, 2):
        chain.start((500, 1000))
        for index in range(first, first + 10):
            result = chain.update(Result(index=index, time=index / 10, boxes=[at(600, y)]))
        assert result.boxes[0].id == number
        so_far = chain.summary()
        assert [(e["type"], e["id"], e["seconds"]) for e in chain.finish()] == [
            ("leave", number, 0.9)
        ]
        assert chain.finish() == []
        assert chain.summary() == so_far
    assert so_far["lines"] == {"gate": {"up": 0, "down": 0}}
    assert so_far["zones"] == {"bay": {"visits": 2, "seconds": 1.8}}


def test_a_change_of_resolution_disturbs_nothing():
    chain, events = Chain(stages_for(Options(lines=GATE, zones=BAY))), []
    for index, y in enumerate(range(20, 480, 10)):
        scale = 1 if index < 20 else 3
        if index in (0, 20):
            chain.start((500 * scale, 1000 * scale))
        box = at(600 * scale, y * scale, width=80 * scale, height=80 * scale)
        events += chain.update(Result(index=index, time=index / 10, boxes=[box])).events
    assert [(event["id"], event["time"]) for event in events] == [(1, 0.8), (1, 2.3), (1, 3.8)]


def test_images_with_no_times_use_their_indices(play):
    run = play([[at(500, y)] for y in range(100, 400, 20)], None, lines=GATE)
    assert [event["time"] for event in run.events] == [7.5]
    assert spans(run) == [(1, "car", 0, 14)]


@pytest.mark.parametrize("fps", [0.2, 1 / 60])
def test_a_visit_holds_when_samples_are_far_apart(play, fps):
    run = play([[at(600 + index % 3, 250)] for index in range(13)] + [[]] * 7, fps, zones=BAY)
    assert run.summary["zones"] == {"bay": {"visits": 1, "seconds": 12 / fps}}
    assert not run.closing


def test_a_slow_object_crosses_when_samples_are_far_apart(play):
    assert kinds(play([[at(500, y)] for y in range(40, 500, 60)], 0.2, lines=GATE)) == ["down"]


def test_failed_frames_pass_through_and_end_nothing(play):
    stay = [[at(600, 250)]] * 10
    run = play(stay + [FAILED] * 50 + stay, zones=BAY)
    assert kinds(run) == ["enter", "leave"]
    assert run.results[20] == Result(index=20, time=2, **FAILED)


def objects_held(root):
    seen, waiting = set(), [root]
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not isinstance(item, type):
            seen.add(id(item))
            waiting += gc.get_referents(item)
    return len(seen)


def test_memory_is_flat_for_a_camera():
    chain = Chain(stages_for(Options(lines=GATE, zones=BAY, segments=True), endless=True))
    chain.start((500, 1000))
    held = []
    for index in range(3600):
        turn, step = divmod(index, 6)
        boxes = [at(950, 50)] + [at(x, 220 + 60 * step) for x in (200, 600) if step < 2]
        labels = [Label(f"label {index // 2}", 0.9)]
        chain.update(Result(index=index, time=float(index), boxes=boxes, labels=labels))
        if step == 5 and turn in (299, 599):
            held.append(objects_held(chain))
    assert held[1] <= held[0] * 1.01
    summary = json.loads(json.dumps(chain.summary()))
    assert summary["lines"]["gate"]["down"] == 1200
    assert summary["zones"]["bay"]["visits"] == 600
    assert len(summary["tracks"]) + summary["tracks_left_out"] == 1201
    assert len(summary["segments"]) + summary["segments_left_out"] == 1800


def test_a_file_keeps_every_track(play):
    row = [at(100 * place, 100) for place in range(60)]
    summary = play([row, [], [], []] * 10, 1).summary
    assert list(summary) == ["tracks"]
    assert [track["id"] for track in summary["tracks"]] == list(range(1, 601))


def test_the_package_loads_nothing_heavy():
    code = "import sys, framelane.analysis; assert not {'torch', 'cv2', 'lap'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
