"""Tracks and counts in scenes like real ones: boxes jitter, and show only what is in sight."""

import numpy as np
import pytest

from framelane.analysis import analyse
from framelane.wire import Box, Result

WIDTH, HEIGHT = 640, 360
UPRIGHT, LEVEL = {"gate": (0.5, 0, 0.5, 1)}, {"gate": (0, 0.6, 1, 0.6)}


def film(scene, seconds, fps, wall=None, label="car"):
    """`scene` gives the centre and sides of each object at a time. `wall` hides a band of x."""
    random, results = np.random.default_rng(0), []
    for index in range(round(seconds * fps)):
        boxes = []
        for x, y, width, height in scene(index / fps):
            box = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
            box = np.clip(box, 0, [WIDTH, HEIGHT] * 2)
            if wall and x < sum(wall) / 2:
                box[2] = min(box[2], wall[0])
            elif wall:
                box[0] = max(box[0], wall[1])
            if np.maximum(box[2:] - box[:2], 0).prod() > 0.35 * width * height:
                box += random.normal(0, 0.02, 4) * ([width, height] * 2)
                corners = tuple(np.clip(box, 0, [WIDTH, HEIGHT] * 2).tolist())
                boxes.append(Box(label, random.uniform(0.55, 0.9), corners))
        results.append(Result(index=index, time=index / fps, boxes=boxes))
    return results


def count(results, **options):
    return analyse(results, (HEIGHT, WIDTH), **options)


def motorway(time):
    """Twelve cars in three lanes come towards a camera on a bridge, at 30 metres a second."""
    for number in range(12):
        distance = 90 - 30 * (time - 0.73 * number)
        if 8 < distance < 90:
            scale = 700 / distance
            yield 320 + 3.5 * (number % 3 - 1) * scale, 10 + 7 * scale, 1.9 * scale, 1.9 * scale


@pytest.mark.parametrize(("shift", "crossed"), [(0, 1), (200, 0)])
def test_a_car_that_drives_away_counts_from_one_glimpse_that_lies_on_its_way(shift, crossed):
    results = film(lambda time: list(motorway(2.6 - time))[:1] * (time < 1.8), 2, 30)
    [glimpse] = results[6].boxes
    for result in results[:20]:  # it crosses in the twelfth frame
        result.boxes.clear()
    x1, y1, x2, y2 = glimpse.box
    results[6].boxes.append(Box("car", 0.4, (x1 + shift, y1, x2 + shift, y2)))
    assert count(results, lines=LEVEL).summary["lines"]["gate"] == {"up": crossed, "down": 0}


def motorcycles(time):
    return [(-20 + 650 * (time - 2.37 * number), 200, 40, 28) for number in range(5)]


@pytest.mark.parametrize("fps", [30, 10, 6])
def test_cars_that_come_near_keep_their_ids_until_they_have_left(fps):
    found = count(film(motorway, 12, fps), lines=LEVEL)
    assert found.summary["lines"] == {"gate": {"up": 0, "down": 12}}
    assert len(found.summary["tracks"]) == 12
    assert found.warnings == []
    times = [event["time"] for result in found.results for event in result.events]
    assert times == pytest.approx([2.207 + 0.73 * number for number in range(12)], abs=0.05)


@pytest.mark.parametrize("fps", [30, 10])
def test_cars_that_drive_away_are_counted_too(fps):
    found = count(film(lambda time: motorway(12 - time), 12, fps), lines=LEVEL)
    assert found.summary["lines"] == {"gate": {"up": 12, "down": 0}}
    assert len(found.summary["tracks"]) == 12


@pytest.mark.parametrize("fps", [25, 10])
def test_small_fast_objects_are_followed_though_their_boxes_never_overlap(fps):
    found = count(film(motorcycles, 12, fps), lines=UPRIGHT)
    assert found.summary["lines"] == {"gate": {"left": 0, "right": 5}}
    assert (len(found.summary["tracks"]), found.warnings) == (5, [])


def test_two_ghosts_on_either_side_of_a_line_do_not_cross_it():
    places = {3: [(290, 200, 40, 28)], 4: [(350, 200, 40, 28)]}
    results = film(lambda time: places.get(round(time * 10) % 20, []), 10, 10)
    assert count(results, lines=UPRIGHT).summary["lines"] == {"gate": {"left": 0, "right": 0}}


@pytest.mark.parametrize("fps", [25, 12, 5])
@pytest.mark.parametrize("speed", [90, -130])
def test_a_car_keeps_its_id_behind_an_obstacle(fps, speed):
    results = film(lambda time: [(320 + speed * (time - 2), 220, 70, 32)], 4, fps, wall=(275, 365))
    summary = count(results, lines=UPRIGHT).summary
    assert len(summary["tracks"]) == 1
    assert summary["lines"] == {"gate": {"left": int(speed < 0), "right": int(speed > 0)}}


@pytest.mark.parametrize("fps", [25, 10, 5])
def test_a_car_that_comes_in_is_not_the_one_that_has_just_left(fps):
    def road(time):
        return [(400 + 160 * time, 240, 80, 40), (680 - 160 * (time - 1.55), 206, 80, 40)]

    assert len(count(film(road, 4, fps), track=True).summary["tracks"]) == 2


@pytest.mark.parametrize("fps", [25, 10, 4])
def test_parked_cars_under_a_swaying_camera_keep_their_ids_and_cross_nothing(fps):
    def car_park(time):
        across, down = 9 * np.sin(9 * time), 9 * np.sin(14 * time)
        rows = (150, 190, 228)  # the last one's centres sway up to the line
        return [(100 + 44 * n + across, y + down, 32, 20) for n in range(6) for y in rows]

    found = count(film(car_park, 10, fps), lines=LEVEL)
    assert len(found.summary["tracks"]) == 18
    assert (found.summary["lines"], found.warnings) == ({"gate": {"up": 0, "down": 0}}, [])


@pytest.mark.parametrize("fps", [15, 5])
def test_things_that_all_move_together_are_not_taken_for_a_swaying_camera(fps):
    def belt(time):
        return [(600, 300, 50, 50), *((-20 + 80 * time - 70 * n, 100, 36, 36) for n in range(10))]

    summary = count(film(belt, 17, fps), lines=UPRIGHT).summary
    assert (len(summary["tracks"]), summary["lines"]["gate"]) == (11, {"left": 0, "right": 10})


@pytest.mark.parametrize(("anchor", "visits"), [(None, [0, 1]), ("bottom", [1, 0])])
def test_a_zone_on_the_floor_goes_by_the_feet(anchor, visits):
    zones = {
        "mat": (0.4, 0.8, 0.6, 0.8, 0.6, 0.97, 0.4, 0.97),
        "behind": (0.4, 0.5, 0.6, 0.5, 0.6, 0.72, 0.4, 0.72),
    }
    results = film(lambda time: [(100 + 60 * time, 240, 50, 150)], 7, 5)
    summary = count(results, zones=zones, anchor=anchor).summary
    assert [zone["visits"] for zone in summary["zones"].values()] == visits


@pytest.mark.parametrize(("scene", "lines"), [(motorway, LEVEL), (motorcycles, UPRIGHT)])
@pytest.mark.parametrize("fps", [1, 2])
def test_too_few_frames_get_a_warning_whose_rate_will_do(scene, lines, fps):
    right = count(film(scene, 12, 30), lines=lines).summary["lines"]
    found = count(film(scene, 12, fps), lines=lines)
    [warning] = found.warnings
    assert warning.code == "undersampled"
    rate = int(warning.message.rpartition("fps=")[2].rstrip(")"))
    again = count(film(scene, 12, rate), lines=lines)
    assert (again.summary["lines"], again.warnings) == (right, [])


def test_frames_that_a_busy_camera_dropped_get_the_warning():
    results = [result for result in film(motorway, 12, 25) if result.index % 40 < 6]
    assert [warning.code for warning in count(results, lines=LEVEL).warnings] == ["undersampled"]


@pytest.mark.parametrize("fps", [0.5, 1, 5])
def test_a_slow_scene_with_a_flickering_ghost_gets_no_warning(fps):
    def shop(time):
        people = [(-30 + 30 * (time - 25 * number), 200, 60, 150) for number in range(5)]
        return people + [(500, 40, 50, 50)] * (time % 10 == 0)

    found = count(film(shop, 125, fps), lines=UPRIGHT)
    assert (found.summary["lines"]["gate"]["right"], found.warnings) == (5, [])
