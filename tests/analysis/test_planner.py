"""The planner by itself, with answers that are written out."""

from dataclasses import replace

import numpy as np

from framelane.analysis import analyse
from framelane.analysis.adaptive.change import Look
from framelane.analysis.adaptive.planner import Planner
from framelane.wire import Box, Options, Result

PLACE = (10, 10, 30, 30)


def answered(pictures, scores, least=0.5):
    """Whether each frame has a box, and how many runs that took. The planner assumes 0.5."""
    looks = [Look(n, None, (0, 0, 128, 72), picture) for n, picture in enumerate(pictures)]
    truth = [
        Result(index=n, boxes=[Box("cup", score, PLACE)] if score >= least else [])
        for n, score in enumerate(scores)
    ]
    planner = Planner(0.5)
    rounds = planner.answer(looks)
    wanted = next(rounds)
    try:
        while True:
            wanted = rounds.send([truth[place] for place in wanted])
    except StopIteration as end:
        return [bool(result.boxes) for result in end.value], planner.checks.runs


def keyframes(count, every):
    """A still picture whose faint noise is renewed every so many frames."""
    noise = np.random.default_rng(0).integers(100, 103, (count, 72, 128, 3), np.uint8)
    return noise[np.arange(count) // every]


def test_a_weak_box_that_follows_the_noise_is_followed_with_few_runs():
    scores = np.repeat([0.52, 0.48, 0.53, 0.47, 0.51], 10)[:49]
    found, runs = answered(keyframes(49, 10), scores)
    assert found == list(scores >= 0.5)
    assert runs < 12


def test_a_weak_box_goes_when_its_object_does_and_not_at_the_next_keyframe():
    pictures = keyframes(25, 20)
    pictures[:12, 10:30, 10:30] = 200
    found, _ = answered(pictures, [0.6] * 12 + [0] * 13)
    assert sum(found) in (12, 13, 14)


def test_frames_that_all_differ_are_all_run():
    pictures = np.random.default_rng(0).integers(0, 256, (30, 72, 128, 3), np.uint8)
    assert answered(pictures, [0] * 30) == ([False] * 30, 30)


def test_a_box_under_the_supposed_threshold_is_followed_exactly():
    found, _ = answered(keyframes(25, 25), [0.2] * 11 + [0] * 14, least=0.1)
    assert found == [True] * 11 + [False] * 14


def what_happened(truth, **shapes):
    """The summaries from every frame and from the planner's answers, and the planner's runs."""
    looks = [Look(n, n / 10, (0, 0, 128, 72), p) for n, p in enumerate(keyframes(len(truth), 6))]
    truth = [Result(index=n, time=n / 10, boxes=boxes) for n, boxes in enumerate(truth)]
    planner, given = Planner(0.3, 0.06, Options.parse(shapes)), None
    rounds = planner.answer(looks)
    try:
        while True:
            given = [truth[place] for place in rounds.send(given)]
    except StopIteration as end:
        plain = [replace(r, boxes=[b for b in r.boxes if b.score >= 0.3]) for r in truth]
        both = (analyse(each, size=(72, 128), **shapes).summary for each in (plain, end.value))
        return *both, planner.checks.runs


def test_an_object_that_swerves_into_a_zone_between_two_runs_has_its_visit():
    def way(top):
        lows = [top + 10 * (7 <= n <= 10) for n in range(25)]
        return [[Box("cat", 0.9, (30 + n / 2, y, 70 + n / 2, y + 30))] for n, y in enumerate(lows)]

    zones = {"bed": [0, 0.5, 1, 0.5, 1, 1, 0, 1]}
    plain, planned, _ = what_happened(way(17), zones=zones)
    assert planned["zones"] == plain["zones"]
    assert plain["zones"]["bed"]["visits"] == 1
    assert what_happened(way(0), zones=zones)[2] < 6


def test_a_box_that_hovers_at_the_threshold_makes_the_same_tracks():
    scores = np.repeat([0.26, 0.26, 0.31, 0.26, 0.26, 0.26, 0.26, 0.26, 0.26], 6)[:49]
    plain, planned, _ = what_happened([[Box("cup", s, PLACE)] for s in scores], track=True)
    spans = [[(t["start"], t["end"]) for t in each["tracks"]] for each in (plain, planned)]
    assert spans[0] == spans[1] != []
