from framelane.analysis import Chain, analyse, stages_for
from framelane.analysis.attributes import Attribute, pool
from framelane.analysis.tracking.tracker import LONGEST_RECORD
from framelane.wire import Box, Label, Options, Result

SIZE = (500, 1000)
GATE, BAY = {"gate": (0.3, 0, 0.3, 1)}, {"bay": (0.5, 0, 0.8, 0, 0.8, 1, 0.5, 1)}


def timed(frames):
    return [Result(index=n, time=n / 10, boxes=boxes) for n, boxes in enumerate(frames)]


def changing_its_label():
    """It is called a truck until it has crossed the gate, and a car for longer after that."""
    labels = ["truck"] * 17 + ["car"] * 26
    return timed(
        [Box(label, 0.9, (40 + 20 * n, 200, 100 + 20 * n, 240))] for n, label in enumerate(labels)
    )


def test_every_part_of_a_reply_has_the_final_label():
    found = analyse(changing_its_label(), SIZE, lines=GATE, zones=BAY)
    [record] = found.summary["tracks"]
    assert record.pop("best").keys() == {"index", "time", "box"}
    assert record == {
        "id": 1,
        "label": "car",
        "start": 0,
        "end": 4.2,
        "score": 0.9,
        "crossings": [{"line": "gate", "direction": "right", "time": 1.15}],
        "visits": [{"zone": "bay", "start": 2.15, "seconds": 1.5}],
    }
    count = {"line": "gate", "direction": "right", "label": "car", "count": 1}
    assert found.summary["counts"] == [count]
    assert [event["label"] for result in found.results for event in result.events] == ["car"] * 3


def test_counts_agree_with_the_lines_at_every_moment_and_a_record_is_final():
    records = []
    chain = Chain(
        stages_for(Options(lines=GATE, zones=BAY), endless=True, on_record=records.append)
    )
    chain.start(SIZE)
    for result in changing_its_label():
        chain.update(result)
        summary = chain.summary()
        assert sum(row["count"] for row in summary["counts"]) == summary["lines"]["gate"]["right"]
        seconds = [visit["seconds"] for visit in summary["tracks"][0].get("visits", ())]
        assert sum(seconds) == summary["zones"]["bay"]["seconds"]
    assert records == []
    chain.finish()
    assert records == chain.summary()["tracks"]


def test_the_best_view_is_the_largest_that_is_sure_whole_and_in_the_clear():
    def car(n):
        side = 40 + 3 * n
        return Box(
            "car",
            0.3 if n == 27 else 0.9,
            (400, 100 + 10 * n, 400 + side, min(100 + 10 * n + side, 500)),
        )

    frames = [[car(n)] for n in range(36)]
    assert frames[28][0].box[3] == 500 > frames[27][0].box[3]
    assert analyse(timed(frames), SIZE).summary["tracks"][0]["best"]["index"] == 26
    in_front = [[*boxes, Box("bus", 0.95, (430, 400, 900, 499))] for boxes in frames]
    tracks = analyse(timed(in_front), SIZE).summary["tracks"]
    assert next(track for track in tracks if track["label"] == "car")["best"]["index"] < 23
    around = [[*boxes, Box("bridge", 0.95, (20, 20, 980, 499))] for boxes in frames]
    tracks = analyse(timed(around), SIZE).summary["tracks"]
    assert next(track for track in tracks if track["label"] == "car")["best"]["index"] == 26


def test_something_that_never_leaves_a_camera_s_line_has_records_of_bounded_length():
    records = []
    chain = Chain(stages_for(Options(lines=GATE), endless=True, on_record=records.append))
    chain.start(SIZE)
    for n in range(2 * LONGEST_RECORD + 20):
        x = 130 + 110 * (n // 2 % 2)
        chain.update(Result(index=n, time=float(n), boxes=[Box("flag", 0.9, (x, 9, x + 230, 400))]))
    assert max(len(record.get("crossings", ())) for record in records) == LONGEST_RECORD


def test_scores_are_pooled_by_weight_and_fields_by_vote():
    def seen(red, blue, plate):
        labels = [Label("red", red), Label("blue", blue)]
        return Result(index=0, labels=labels, extra={"plate": plate})

    answers = [(3, seen(0.4, 0.6, "A8")), (2, seen(0.9, 0.1, "AB")), (2, seen(0.8, 0.2, "AB"))]
    assert pool(answers, Attribute("m", Options())) == {
        "label": "red",
        "score": 0.6571,
        "plate": "AB",
    }
    # An image-text model's small scores are made shares of the choice.
    faint = [(1, seen(0.0009, 0.0001, None)), (1, seen(0.02, 0.03, ""))]
    asked = Attribute("m", Options(prompts=("red", "blue")))
    assert pool(faint, asked) == {"label": "red", "score": 0.65}
