import numpy as np
import pytest

from framelane.client.http.replies import parse_reply
from framelane.wire import Box, Label, Result, dumps

BOX = {"label": "cat", "score": 0.9, "box": [1, 2, 3, 4]}


def test_a_box_keeps_fields_that_the_client_does_not_know():
    fields = {"index": 0, "time": None, "boxes": [BOX | {"embedding": [0.5], "id": 3}]}
    result = Result.from_dict(fields)
    assert result.boxes == [Box("cat", 0.9, (1, 2, 3, 4), id=3, extra={"embedding": [0.5]})]
    assert result.to_dict() == fields


def test_a_box_can_still_be_put_in_a_set():
    assert len({Box.from_dict(BOX), Box("cat", 0.9, (1, 2, 3, 4))}) == 1


@pytest.mark.parametrize("name", ["boxes", "labels", "source", "start", "indices", "events", "at"])
@pytest.mark.parametrize("shape", [(2, 4), (0, 4), (1,), ()])
def test_a_raw_output_may_have_the_name_of_a_field(name, shape):
    output = np.ones(shape, np.float32)
    results = [{"index": 0, "time": 0.5, name: output}]
    reply = {"model": "m", "source": {"kind": "images", "frames": 1}, "warnings": []}
    [result] = parse_reply(dumps(reply | {"results": results}), "").results
    assert np.array_equal(result.extra[name], output)
    assert not getattr(result, name)


@pytest.mark.parametrize(
    "own",
    [
        {"labels": ["cat", "dog"]},
        {"boxes": [[1, 2, 3, 4]]},
        {"events": 3},
        {"events": []},
        {"events": ["start"]},
        {"at": "the door"},
        {"estimated": 12.5},
        {"estimated": False},
        {"pixels": 640},
    ],
)
def test_a_handlers_own_use_of_a_name_stays_in_extra(own):
    fields = {"index": 0, "time": 1.0} | own
    assert Result.from_dict(fields).extra == own
    assert Result.from_dict(fields).to_dict() == fields


def test_every_field_survives_the_round_trip():
    box = Box("cat", 0.5, (0, 0, 4, 4), [Label("tabby", 1)], 1, [[1, 2, 0.5]], [[[0, 0], [4, 4]]])
    result = Result(
        source="door",
        index=2,
        time=0.0,
        at="2026-01-02T03:04:05.678Z",
        boxes=[box],
        estimated=True,
        events=[{"type": "enter", "zone": "mat", "time": 0.0}],
    )
    assert Result.from_dict(result.to_dict()) == result
