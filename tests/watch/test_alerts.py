"""Which events become alerts, on drawn scenes that go through the real stages."""

import tracemalloc
from dataclasses import replace

import pytest

from framelane.analysis import Chain, stages_for
from framelane.client.flow.stages import BREAK
from framelane.watch.alerts import Alerts, AlertsState
from framelane.watch.rules import Rule
from framelane.wire import Box, Options, Result
from support.pictures import spot

RATE = 4
IN, OUT = 100, 700  # the zone is the left half, and the line is its edge


def rules_of(**alerts):
    return {name: Rule.read(settings, name) for name, settings in alerts.items()}


class Scene:
    """A camera. `sent` holds each alert's event, with the time at which it was sent as `when`."""

    def __init__(self, **alerts):
        self.alerts = Alerts(AlertsState(rules_of(**alerts) if alerts else None))
        zones, lines = {"step": (0, 0, 0.5, 0, 0.5, 1, 0, 1)}, {"gate": (0.5, 0, 0.5, 1)}
        self.stages = Chain(stages_for(Options(track=True, lines=lines, zones=zones), endless=True))
        self.stages.start((600, 1000))
        self.frames, self.sent = 0, []

    def show(self, seconds, start=None, end=None, label="person", coat=0):
        """One object that goes from x = `start` to `end`, or none. `coat` is its colour."""
        count = round(seconds * RATE)
        for step in range(count):
            x = start if end is None else start + (end - start) * step / count
            boxes = [] if start is None else [Box(label, 0.9, (x, 200, x + 150, 500))]
            self.frames += 1
            pixels = spot(
                (int(x), 200, int(x) + 150, 500) if boxes else (0,) * 4, coat, (600, 1000)
            )
            self._take(self.stages.update(replace(self._now(), boxes=boxes, pixels=pixels)))
        return self

    def drop(self, seconds):
        self.frames += seconds * RATE
        return self

    def reconnect(self, seconds):
        self._take(replace(self._now(), events=[*self.stages.finish(), {"type": BREAK}]))
        self.stages.start((600, 1000))
        self.frames += seconds * RATE
        return self

    def visit(self, seconds, label="person"):
        return self.show(3, OUT, IN, label).show(seconds, IN, None, label).show(3, IN, OUT, label)

    def _now(self):
        return Result(index=self.frames, time=self.frames / RATE, boxes=[])

    def _take(self, result):
        self.sent += [event | {"when": result.time} for event in self.alerts.update(result)]

    @property
    def types(self):
        return [event["type"] for event in self.sent]


def test_with_no_alerts_every_event_is_sent():
    assert sorted(Scene().visit(5).types) == ["cross", "cross", "enter", "leave"]


def test_a_stay_alerts_when_its_time_is_up_and_only_once():
    scene = Scene(waiting={"stay": "1m"}).show(3, OUT, IN).show(200, IN)
    [event] = scene.sent
    assert (event["type"], event["alert"], event["seconds"]) == ("stay", "waiting", 60)
    assert event["time"] == pytest.approx(61.6, abs=0.1)
    assert 0 <= event["when"] - event["time"] <= 1 / RATE


def test_a_short_visit_gives_neither_a_stay_nor_a_leave():
    scene = Scene(long={"stay": 20, "events": "enter, leave"}).visit(10)
    assert scene.types == []
    assert scene.visit(30).types == ["stay", "leave"]
    assert scene.sent[1]["seconds"] == pytest.approx(33.25, abs=0.3)


def test_one_who_vanishes_before_the_time_is_up_has_not_stayed():
    assert Scene(long={"stay": 20}).show(19, IN).show(60).types == []


def test_labels_lines_and_directions_choose():
    scene = Scene(
        cars={"labels": "Car", "directions": "left"}, people={"zones": "step", "labels": "person"}
    )
    scene.visit(1, "car").show(5).visit(1, "person")
    found = [(event["alert"], event["type"], event["label"]) for event in scene.sent]
    assert found == [("cars", "cross", "car"), ("people", "enter", "person")]


def test_an_object_that_is_first_misnamed_still_alerts():
    scene = Scene(cars={"labels": "car"}).show(1, IN, label="suitcase").show(5, IN, label="car")
    assert [(e["type"], e["label"], e["time"]) for e in scene.sent] == [("enter", "car", 0.25)]


def test_a_quiet_period_counts_what_it_leaves_out():
    scene = Scene(door={"events": ["enter", "leave"], "quiet": "25s"})
    for _ in range(4):
        scene.visit(4)
    assert scene.types == ["enter", "leave"] * 2
    assert (scene.alerts.sent, scene.alerts.quieted) == (4, 4)


@pytest.mark.parametrize("gap", [lambda scene: scene.reconnect(900), lambda scene: scene.show(50)])
def test_a_parked_car_does_not_alert_again(gap):
    scene = Scene(came={"events": ["enter", "leave"]}, parked={"stay": 30})
    scene.show(3, OUT, IN).show(120, IN)
    gap(scene).show(60, IN + 4)
    assert scene.types == ["enter", "stay"]
    assert scene.show(3, IN, OUT).types == ["enter", "stay", "leave"]
    assert scene.sent[2]["track"] != scene.sent[2]["id"] == scene.sent[0]["id"]
    assert scene.sent[2]["seconds"] == pytest.approx(scene.sent[2]["time"] - scene.sent[0]["time"])


def test_a_car_that_left_unseen_leaves_and_the_next_in_its_place_is_new():
    scene = Scene(came={"events": ["enter", "leave"]}).show(20, IN).reconnect(60).show(15)
    assert [(e["type"], e["time"]) for e in scene.sent] == [("enter", 0.25), ("leave", 20)]
    assert scene.show(2, IN).types == ["enter", "leave", "enter"]


FOLLOWERS = {
    "both are seen walking": lambda s: s.show(3, IN, OUT).show(1).show(3, OUT, IN).show(9, IN),
    "the second is seen walking": lambda s: s.drop(2).show(3, OUT, IN).show(9, IN),
    "only the empty place is seen": lambda s: s.drop(3).show(1).drop(3).show(9, IN),
    "only the coats differ": lambda s: s.drop(6).show(9, IN, coat=2),
    "the camera reconnects": lambda s: s.reconnect(8).show(9, IN, coat=2),
}


@pytest.mark.parametrize("case", FOLLOWERS)
def test_two_people_who_follow_each_other_to_one_spot_are_two_visits(case):
    scene = Scene(came={"events": ["enter", "leave"]}).show(3, OUT, IN).show(25, IN)
    FOLLOWERS[case](scene).show(3, IN, OUT, coat=2).show(30)
    visits = sorted(scene.sent, key=lambda event: event["time"])
    assert [event["type"] for event in visits] == ["enter", "leave"] * 2
    assert 28 <= visits[1]["time"] <= 30 < visits[2]["time"]


@pytest.mark.parametrize("gap", [lambda scene: scene.drop(6), lambda scene: scene.drop(30)])
def test_one_who_stands_through_dropped_frames_is_one_visit(gap):
    scene = Scene(came={"events": ["enter", "leave"]}).show(3, OUT, IN).show(25, IN)
    assert gap(scene).show(9, IN).show(3, IN, OUT).types == ["enter", "leave"]


def test_after_a_break_one_who_moved_goes_on_unless_visits_there_are_shorter_than_the_break():
    quiet, busy = Scene(came={"zones": "step"}), Scene(came={"zones": "step"})
    busy.show(2, 0, 300).show(5).show(2, 0, 300).show(5)
    for scene in (quiet, busy):
        scene.show(1, 0, 100).reconnect(8).show(2, 250, 330)
    assert (quiet.types, busy.types) == (["enter"], ["enter"] * 4)


def test_changed_alerts_keep_the_visits_and_repeat_nothing():
    scene = Scene(came={"zones": "step"}).show(10, IN)
    scene.alerts.change(rules_of(came={"quiet": 1}, new={"zones": "step"}, long={"stay": 15}))
    found = [(event["alert"], event["time"]) for event in scene.show(10, IN).sent]
    assert found == [("came", 0.25), ("long", 15.25)]


def test_open_visits_end_with_the_camera():
    scene = Scene().show(10, IN)
    assert [(e["type"], e["seconds"]) for e in scene.alerts.finish()] == [("leave", 9.75)]


def test_memory_is_flat():
    rules = rules_of(all={"events": ["enter", "leave"], "stay": 3, "quiet": 20})
    alerts = Alerts(AlertsState(rules))

    def visits(first, last):
        for n in range(first, last):
            about = {"zone": "step", "id": n, "label": "car"}
            box = Box("car", 0.9, (n % 9 * 99, 0, n % 9 * 99 + 50, 50), id=n)
            for second, kind in ((10 * n, "enter"), (10 * n + 5, "leave")):
                events = [{"type": kind, "time": second, **about}]
                alerts.update(Result(index=second, time=second, boxes=[box], events=events))
                alerts.happened.clear()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert -visits(0, 300) + visits(300, 2000) < 10_000
    finally:
        tracemalloc.stop()
    assert alerts.sent > 1000
