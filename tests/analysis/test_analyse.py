"""Running the stages over stored results, in Python and from the command line."""

import json
from dataclasses import replace

import pytest

from framelane.analysis import Stage, analyse
from framelane.wire import Box, InputError, Label, Prediction, Result, Source
from support.server import framelane

SIZE = (200, 400)
RESULTS = [
    Result(
        index=n,
        time=n / 10,
        boxes=[
            Box("car", 0.9, (10 + 10 * n, 20, 70 + 10 * n, 60)),
            Box("dog", 0.6, (330 - 10 * n, 120, 390 - 10 * n, 160)),
        ],
    )
    for n in range(30)
]
GATE = {"gate": [0.5, 0, 0.5, 1]}


def events_of(prediction):
    return [(e["type"], e["label"], e["time"]) for r in prediction.results for e in r.events]


def test_a_moved_line_replaces_the_old_counts_and_leaves_the_rest():
    own = Result(index=30, time=3.0, boxes=[], events=[{"type": "crowd"}])
    first = analyse([*RESULTS, own], SIZE, lines=GATE, zones={"all": [0, 0, 1, 0, 1, 1, 0, 1]})
    assert first.summary["lines"] == {"gate": {"left": 1, "right": 1}}
    assert [event["type"] for event in first.results[-1].events] == ["crowd", "leave", "leave"]
    moved = analyse(first, lines={"top": [0.25, 0, 0.25, 0.5]})
    assert moved.summary.keys() == {"tracks", "lines", "counts"}
    assert [event["type"] for result in moved.results for event in result.events] == [
        "cross",
        "crowd",
    ]
    assert moved.summary["lines"] == {"top": {"left": 0, "right": 1}}


def test_results_may_be_json_in_any_order_and_keep_that_order():
    found = analyse([result.to_dict() for result in RESULTS[::-1]], size=SIZE, lines=GATE)
    assert found.results[::-1] == analyse(RESULTS, SIZE, lines=GATE).results


@pytest.mark.parametrize("option", [{"classes": ["car"]}, {"threshold": 0.7}])
def test_boxes_can_be_left_out(option):
    assert events_of(analyse(RESULTS, SIZE, lines=GATE, **option)) == [("cross", "car", 1.6)]


def test_with_no_option_boxes_are_tracked_and_labels_get_segments():
    assert [track["label"] for track in analyse(RESULTS).summary["tracks"]] == ["car", "dog"]
    labels = [Result(index=n, time=n, labels=[Label("cat", 0.5)]) for n in range(4)]
    assert [found["label"] for found in analyse(labels).summary["segments"]] == ["cat"]


@pytest.mark.parametrize(
    ("results", "options", "words"),
    [
        (RESULTS, {"lines": GATE}, "size=(height, width)"),
        (RESULTS, {"size": 720}, "height and width"),
        (RESULTS, {"fps": 5}, "unknown option"),
        (RESULTS, {"segments": True}, "no labels"),
        (RESULTS, {"size": SIZE, "lines": GATE, "anchor": "feet"}, "bottom"),
        ([Result(index=0, labels=[])], {"track": True}, "no boxes"),
        ([Result(index=0, source=name) for name in "ab"], {}, "one source at a time"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_the_way_out(results, options, words):
    with pytest.raises(InputError) as raised:
        analyse(results, **options)
    assert words in raised.value.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])  # PowerShell's > writes the second
def test_the_command_counts_in_a_stored_reply(tmp_path, encoding):
    source = Source(kind="video", frames=30, height=200, width=400, duration=3.0)
    reply = Prediction(model="yolo", source=source, results=RESULTS)
    (tmp_path / "reply.json").write_text(json.dumps(reply.to_dict(), indent=2), encoding)
    done = framelane("analyse", tmp_path / "reply.json", "--lines", "gate:0.5,0,0.5,1", "--json")
    assert json.loads(done.stdout) == analyse(reply, lines=GATE).to_dict()


def test_the_command_takes_each_source_of_a_stream_by_itself_and_asks_for_their_size(tmp_path):
    lines = [json.dumps(r.to_dict() | {"source": name}) for r in RESULTS for name in ("a", "b")]
    (tmp_path / "r.jsonl").write_text("\n".join(lines) + '\n{"source": "a", "ind')
    words = ("analyse", tmp_path / "r.jsonl", "--lines", "gate:0.5,0,0.5,1")
    assert "--size 1280x720" in framelane(*words).stderr
    printed = framelane(*words, "--size", "400x200").stdout.splitlines()
    assert "a: #1 car crossed gate going right at 1.60 s" in printed
    assert "b: line gate: 1 left, 1 right" in printed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"error": {"code": "damaged", "message": "it broke"}}', "it broke"),
        ('{"results": [', "not whole JSON"),
        ("[1, 2]", "something else"),
        ("", "has none"),
    ],
)
def test_the_command_says_why_a_file_holds_no_results(tmp_path, text, words):
    (tmp_path / "r.json").write_text(text)
    done = framelane("analyse", tmp_path / "r.json")
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_attributes_stay_with_their_objects_when_ids_or_labels_change():
    class Renaming(Stage):
        def update(self, result):
            return replace(result, boxes=[replace(box, label="thing") for box in result.boxes])

    def attributes(prediction):
        return {each["label"]: each.get("attributes") for each in prediction.summary["tracks"]}

    *stored, last = analyse(RESULTS, SIZE).results
    red = {"colour": {"label": "red"}}
    stored.append(replace(last, extra={"object_attributes": {"1": red}}))
    assert attributes(analyse(stored, SIZE, stages=[Renaming()])) == {"car": red, "dog": None}
    # The dog now has the id that the car had.
    assert attributes(analyse(analyse(stored, SIZE, classes="dog"))) == {"dog": None}
