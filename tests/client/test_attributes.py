"""Records, attributes and their tables, through a real server."""

import base64
import csv
import json
import os
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from framelane.client import Client, ServerError
from framelane.media import decode
from framelane.wire import InputError
from support import models, scenes
from support.cameras import MjpegCamera
from support.receivers import Hook
from support.server import Server, framelane
from support.videos import encode_video, jpeg

GATE = {"gate": [0, 0.5, 1, 0.5]}
COLOUR = {"colour": {"model": "colours"}}
TRUTH = ["red", "blue", "red", "green"]


@pytest.fixture(scope="module")
def road(tmp_path_factory):
    path = tmp_path_factory.mktemp("road") / "road.mp4"
    path.write_bytes(encode_video(scenes.traffic(), g=10, crf=1))
    return path


@pytest.fixture(scope="module")
def plates(store, tmp_path_factory):
    """A server with the handler `plates`, and the file whose presence lets that go on."""
    from framelane.packing.mar import pack_model

    folder = tmp_path_factory.mktemp("plates")
    server = Server(store, folder, ["bright_box"])
    handler = Path(models.__file__).with_name("plate_handler.py")
    settings = models.SETTINGS["colours"][1]
    with models.untried():
        pack_model(f"{models.__file__}:Colours", "plates", server.store, settings, handler=handler)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "PLATES_GATE", str(folder / "gate"))
        with server, Client(server.url) as client:
            yield client, folder / "gate"


def events_of(results):
    return [event for result in results for event in result.events]


def colours_of(items):
    return [item["attributes"]["colour"]["label"] for item in items]


def rows_of(path):
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_predict_and_stream_give_each_object_its_colour_and_speed(client, road):
    asked = {"lines": GATE, "ground": scenes.ROAD, "attributes": COLOUR}
    reply, records = client.predict("bright_box", road, **asked), []
    stream = client.stream("bright_box", road, on_record=lambda *a: records.append(a), **asked)
    results = list(stream)
    summary = stream.summary()["sources"][str(road)]["summary"]
    assert records == [(str(road), record) for record in summary["tracks"]]
    for found, events in ((reply.summary, reply.results), (summary, results)):
        assert colours_of(found["tracks"]) == colours_of(events_of(events)) == TRUTH
        assert [track["speed_kmh"] for track in found["tracks"]] == [pytest.approx(18, 0.05)] * 4
        assert found["attributes"] == {"colour": {"answered": 4, "missing": 0, "crops": 12}}
    assert all(result.pixels is None for result in results)


def test_only_the_objects_that_are_named_are_asked_about(client, road):
    reply = client.predict("bright_box", road, attributes=["colour=colours?of=lorry,bus"])
    assert reply.summary["attributes"] == {"colour": {"answered": 0, "missing": 0, "crops": 0}}
    assert len(reply.summary["tracks"]) == 4


def test_an_object_that_stays_gets_its_event_and_then_its_best_crop(client):
    frames = [scenes.traffic()[5]] * 40
    zone = {"all": [0, 0, 1, 0, 1, 1, 0, 1]}
    with MjpegCamera([jpeg(frame) for frame in frames], rate=10) as camera, Hook() as hook:
        asked = {"zones": zone, "attributes": COLOUR, "webhook": hook.url, "duration": 120}
        with client.stream("bright_box", camera.url, **asked) as stream:
            for result in stream:
                if result.events:
                    stream.stop()
        [source] = stream.summary()["sources"].values()
    assert [event["type"] for event in hook.events] == ["enter", "leave"]
    assert colours_of(hook.events) == ["red", "red"]
    assert source["summary"]["attributes"]["colour"]["crops"] <= 3
    assert datetime.fromisoformat(source["summary"]["tracks"][0]["at"]).tzinfo


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ("colours", "a name and a model"),
        ({"colour": {"prompts": ["a"]}}, "colour: it names no model"),
        ("colour=colours?promts=a", "did you mean prompts"),
        (["a=colours", "a=resnet18"], "'a' is there twice"),
        ("colour=colours?prompts=a|b", "prompts is for an image-text model"),
        ("colour=bright_box", "gives no label"),
        ("colour=motion", "gives no label"),
        ("colour=nothing", "nothing"),
    ],
)
def test_a_wrong_attribute_is_refused_before_the_work(client, road, attributes, words):
    for start in (client.predict, client.stream):
        with pytest.raises((InputError, ServerError), match=words):
            start("bright_box", road, attributes=attributes)


def test_a_failing_model_costs_only_its_own_answers_which_are_counted(plates, road):
    client, _ = plates
    asked = {"lines": GATE, "attributes": ["plate=plates", "dirty=plates?threshold=0.1"]}
    reply, stream = (
        client.predict("bright_box", road, **asked),
        client.stream("bright_box", road, **asked),
    )
    events, [source] = events_of(stream), stream.summary()["sources"].values()
    expected = [{"plate": {"text": f"={colour[0].upper()}"}} for colour in TRUTH]
    for found in (events, reply.summary["tracks"], source["summary"]["tracks"]):
        assert [each["attributes"] for each in found] == expected
    for summary in (reply.summary, source["summary"]):
        assert summary["attributes"]["dirty"] == {"answered": 0, "missing": 4, "crops": 12}
    assert [warning.code for warning in reply.warnings] == ["attribute_missing"]
    assert "plates gave some objects no dirty" in source["warnings"][0]["message"]


def test_a_slow_model_holds_up_no_frames_and_loses_no_event(plates, road):
    client, gate = plates
    results, asked = [], {"lines": GATE, "attributes": "p=plates?threshold=0.2"}
    with Hook() as hook:
        for result in client.stream("bright_box", road, webhook=hook.url, **asked):
            results.append(result)
            if result.index == 79 and not gate.exists():
                assert events_of(results) == []
                gate.touch()
    # Each picture shows its own car just past the line, though that left long before.
    pictures = [decode(base64.b64decode(event["snapshot"])).frames[0] for event in hook.events]
    assert [np.median(each[78:88, 116:124], (0, 1)).argmax() for each in pictures] == [0, 2, 0, 1]
    assert [event["attributes"]["p"]["text"] for event in events_of(results)] == [
        "=R",
        "=B",
        "=R",
        "=G",
    ]


def test_stream_writes_the_tables_and_analyse_and_a_resumed_run_write_the_same(
    server, road, tmp_path
):
    def run(number, *command):
        tables = [tmp_path / f"{kind}{number}.csv" for kind in ("objects", "counts")]
        flags = ["--objects", tables[0], "--counts", tables[1], "--interval", "1s"]
        done = framelane(*command, *flags, "--start-time", "2026-05-04 07:59:58")
        assert done.returncode == 0, done.stderr
        return list(map(rows_of, tables))

    out = tmp_path / "results.jsonl"
    command = [
        "stream",
        "bright_box",
        road,
        "--url",
        server.url,
        "--out",
        out,
        "--ground",
        scenes.ROAD,
    ]
    command += ["--lines", "Süd:0,0.5,1,0.5", "--attribute", "colour=colours"]
    objects, counts = first = run(1, *command)
    assert list(objects[0]) == [
        *("source", "id", "label", "score", "start", "end", "speed_kmh"),
        *("Süd", "Süd_time", "colour", "time_of_day"),
    ]
    assert [(row["Süd"], row["colour"]) for row in objects] == [("down", each) for each in TRUTH]
    assert [row["count"] for row in counts if row["direction"] == "down"] == ["1", "0"] * 4
    assert run(2, "analyse", out) == first

    # The run is cut while the third car's crossing waits for its colour.
    lines = out.read_text().splitlines(keepends=True)
    out.write_text("".join(lines[:50]))
    objects, resumed_counts = run(3, *command, "--resume")
    assert resumed_counts == counts
    assert [row["colour"] for row in objects][2:] == TRUTH[2:]
    stored = [json.loads(line) for line in out.read_text().splitlines()]
    assert sorted(event["id"] for line in stored for event in line.get("events", ())) == [
        1,
        2,
        3,
        4,
    ]
