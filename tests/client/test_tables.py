import csv
import json
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from framelane.analysis import analyse
from framelane.client.outputs.tables import Names, Tables
from framelane.common.output_files import OutputFiles
from framelane.wire import Box, InputError, Result
from support.server import framelane

SHAPES = {"lines": {"gate": [0.5, 0, 0.5, 1]}, "zones": {"bay": [0, 0, 0.5, 0, 0.5, 1, 0, 1]}}


def survey(starts=((0, "car"), (2, "=bus"), (130, "car")), seconds=150):
    """At 5 frames a second, objects that each cross the frame in 4 s, and the gate after 2."""
    results = []
    for n in range(5 * seconds):
        lefts = [(40 * (n - 5 * start), label, start % 3) for start, label in starts]
        boxes = [
            Box(label, 0.9, (60 + x, 100 * lane + 50, 140 + x, 100 * lane + 100))
            for x, label, lane in lefts
            if 0 <= x <= 800
        ]
        results.append(Result(index=n, time=n / 5, boxes=boxes))
    return results


def written(tmp_path, results, **flags):
    paths, found = [tmp_path / "o.csv", tmp_path / "c.csv"], analyse(results, (500, 1000), **SHAPES)
    tables = Tables(objects=paths[0], counts=paths[1], **flags)
    tables.open(OutputFiles(), Names.of(found.summary))
    tables.add_prediction("road.mp4", found)
    tables.close()
    return [list(csv.reader(path.read_text("utf-8-sig").splitlines())) for path in paths]


def test_each_object_has_a_row_and_each_interval_has_all_its_rows(tmp_path):
    objects, counts = written(tmp_path, survey(), interval="1m")
    assert objects[0][7:] == ["gate", "gate_time", "bay_seconds"]
    assert objects[1:3] == [
        ["road.mp4", "1", "car", "0.9", "0.0", "4.0", "", "right", "2.0", "2.0"],
        ["road.mp4", "2", "'=bus", "0.9", "2.0", "6.0", "", "right", "4.0", "2.0"],
    ]
    assert [row[1:] for row in counts if row[4] != "left"] == [
        ["start", "end", "line", "direction", "label", "count", "seconds_seen"],
        ["0", "60", "gate", "right", "'=bus", "1", "60"],
        ["0", "60", "gate", "right", "car", "1", "60"],
        ["60", "120", "gate", "right", "'=bus", "0", "60"],
        ["60", "120", "gate", "right", "car", "0", "60"],
        ["120", "180", "gate", "right", "'=bus", "0", "30"],
        ["120", "180", "gate", "right", "car", "1", "30"],
    ]
    assert [row[6] for row in counts if row[4] == "left"] == ["0"] * 6


def test_with_no_objects_there_are_headings_and_zeros(tmp_path):
    objects, counts = written(tmp_path, survey((), 3))
    assert len(objects) == 1
    assert [row[1:7] for row in counts[1:]] == [
        ["0", "900", "gate", way, "", "0"] for way in ("left", "right")
    ]


@pytest.mark.parametrize(
    ("start", "first", "second"),
    [
        ("2026-05-04 23:59", "2026-05-04 23:45:00", "2026-05-05 00:00:00"),
        ("7:59", "07:45:00", "08:00:00"),
    ],
)
def test_intervals_from_a_start_time_go_by_the_clock(tmp_path, start, first, second):
    objects, counts = written(tmp_path, survey(), start_time=start)
    assert objects[3][-1] == second[:-4] + "1:10"
    cars = [(row[1], row[6], row[7]) for row in counts if row[4:6] == ["right", "car"]]
    assert cars == [(first, "1", "60"), (second, "1", "90")]


def test_a_camera_goes_by_the_local_clock_and_an_outage_is_not_taken_for_calm(tmp_path):
    began = datetime(2026, 5, 4, 2, 29, tzinfo=UTC)
    live = [
        replace(result, at=(began + timedelta(seconds=result.time)).isoformat())
        for result in survey()
        if not 20 < result.time < 125
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        objects, counts = written(tmp_path, live, interval="1h")
    time.tzset()
    assert objects[1][-1] == "2026-05-04 07:59:00"
    cars = [(row[1][11:], row[6], row[7]) for row in counts if row[4:6] == ["right", "car"]]
    assert cars == [("07:00:00", "1", "20"), ("08:00:00", "1", "25")]


@pytest.mark.parametrize(
    ("flags", "names", "words"),
    [
        ({"objects": "a.xlsx"}, Names([], [], []), "call it a.csv"),
        ({"objects": "a.csv", "interval": "1m"}, Names([], [], []), "--interval is for --counts"),
        ({"counts": "a.csv", "interval": "soon"}, Names([], [], []), "such as 30s"),
        ({"counts": "a.csv", "start_time": "4/5/26"}, Names([], [], []), "2026-05-04 07:30"),
        ({"counts": "a.csv"}, Names([], ["bay"], []), "needs a line"),
        ({"objects": "a.csv"}, Names(["colour"], [], ["colour"]), "two columns called colour"),
        ({"objects": "a.csv", "counts": "a.csv"}, Names(["g"], [], []), "same file"),
    ],
)
def test_a_mistake_is_found_before_the_work(tmp_path, monkeypatch, flags, names, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=words):
        Tables(**flags).open(OutputFiles(), names)
    assert list(tmp_path.iterdir()) == []


def test_analyse_keeps_a_reply_s_records_and_its_attributes_when_a_line_is_moved(tmp_path):
    reply, table = tmp_path / "reply.json", tmp_path / "objects.csv"
    found = analyse(survey(), (500, 1000), **SHAPES)
    found.summary["attributes"] = {"plate": {"answered": 1, "missing": 2, "crops": 9}}
    found.summary["tracks"][2]["attributes"] = {"plate": {"text": "Ö 12"}}
    reply.write_text(json.dumps(found.to_dict()))
    for flags, last in [
        ((), ["right", "132.0", "2.0", "Ö 12"]),
        (("--classes", "car", "--lines", "b:0.3,0,0.3,1"), ["right", "131.0", "Ö 12"]),
    ]:
        done = framelane("analyse", reply, "--objects", table, *flags)
        assert done.returncode == 0, done.stderr
        assert table.read_text("utf-8-sig").splitlines()[-1].split(",")[7:] == last
