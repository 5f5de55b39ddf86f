"""Stages on the server, and options that a model cannot act on."""

import json
from dataclasses import replace

import pytest

from framelane.analysis import Stage
from framelane.handlers.model.hooks import Model
from support.pictures import encode, plain, spot
from support.videos import encode_video

WALK = encode_video([spot((20 + 8 * n, 80, 70 + 8 * n, 160)) for n in range(30)], rate=10)
ASKED = "every=1&lines=Gate:0.5,0,0.5,1&zones=end:0.7,0,1,0,1,1,0.7,1"


def test_a_video_gets_ids_events_and_a_summary_whole_or_streamed(pipeline, ask):
    detector = pipeline("bright_box", chunk=4)
    [(_, reply)] = ask(detector, WALK, options=ASKED)
    assert {box["id"] for result in reply["results"] for box in result["boxes"]} == {1}
    events = [event for result in reply["results"] for event in result.get("events", ())]
    assert [event["type"] for event in events] == ["cross", "enter", "leave"]
    assert reply["results"][-1]["events"][-1]["type"] == "leave"
    assert reply["summary"]["lines"] == {"Gate": {"left": 0, "right": 1}}
    pieces = []
    [(_, last)] = ask(detector, WALK, options=f"{ASKED}&stream=true", send=pieces.append)
    lines = b"".join(piece.body for piece in pieces).splitlines()
    assert [json.loads(line) for line in lines] == reply["results"]
    assert last["summary"] == reply["summary"]


def test_points_in_pixels_are_refused_with_their_fractions(pipeline, ask):
    [(status, reply)] = ask(pipeline("bright_box"), WALK, options="lines=gate:160,0,160,240")
    assert (status, "gate:0.5,0,0.5,1" in reply["error"]["message"]) == (400, True)


def test_a_handlers_own_stage_sees_results_in_frame_order(pipeline, ask):
    class Numbering(Stage):
        count = 0

        def update(self, result):
            self.count += 1
            return replace(result, extra={"nth": self.count})

        def summary(self):
            return {"seen": self.count}

    class Numbered(Model):
        def stages(self, options):
            return [Numbering()]

    for _, reply in ask(pipeline(kind=Numbered), WALK, WALK, options="indices=9,2,5"):
        assert [(r["index"], r["nth"]) for r in reply["results"]] == [(9, 3), (2, 1), (5, 2)]
        assert reply["summary"] == {"seen": 3}


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("colours", "track=true"),
        ("colours", "tile=64"),
        ("colours", "prompts=a cat"),
        ("bright_box", "segments=true"),
        ("motion", "adaptive=true"),
    ],
)
def test_an_option_that_the_model_cannot_act_on_is_refused(pipeline, ask, name, option):
    [(status, reply)] = ask(pipeline(name), encode(plain(0)), options=option)
    assert (status, reply["error"]["code"]) == (400, "bad_option")
    assert option.partition("=")[0] in reply["error"]["message"]


def test_classes_holds_for_a_postprocess_that_knows_nothing_of_it(pipeline, ask):
    class Own(Model):
        def postprocess(self, output, sample):
            return {"labels": [{"label": name, "score": 0.5} for name in ("red", "green")]}

    [(_, reply)] = ask(pipeline(kind=Own), encode(plain(0)), options="classes=green")
    assert reply["results"][0]["labels"] == [{"label": "green", "score": 0.5}]
