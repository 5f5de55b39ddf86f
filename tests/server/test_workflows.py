from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from framelane.client import Client
from framelane.wire import InputError
from support.pictures import NAMES, encode, photos, plain, spot, tops
from support.videos import encode_video

BOXES = [(40, 60, 120, 180), (200, 20, 300, 100), (100, 100, 180, 220)]
SPOTS = b"".join(encode(spot(box, channel), ".png") for channel, box in enumerate(BOXES))


@pytest.fixture
def flow(post):
    return partial(post, route="wfpredict")


def test_the_shipped_workflow_answers_as_the_plain_model_does(post, flow):
    large = photos((720, 1280))
    video = encode_video([photo for photo in large for _ in range(2)], rate=2)
    requests = [
        {"body": video},
        {"body": video, "options": "indices=5,0&top_k=2&stream=true"},
        {"files": {"video": video, "options": (None, "frames=2&top_k=1")}},
        {"body": b"".join(map(encode, large))},
    ]
    for request in requests:
        found = flow("video_classify", **request).json()
        request["options"] = request.get("options", "").removesuffix("&stream=true")
        assert found == post("resnet18", **request).json() | {"model": "video_classify"}


def test_an_error_reaches_the_caller_with_its_node(engine, flow):
    error = flow("video_classify", b"junk").json()["error"]
    assert (error["code"], error["node"]) == ("unsupported", "decode")
    error = flow("video_classify", SPOTS, "window=2").json()["error"]
    assert (error["code"], error["node"]) == ("bad_option", "classify")
    error = flow("both", encode(spot((0, 0, 0, 0)))).json()["error"]
    assert (error["code"], error["node"]) == ("internal", "rotate_colours")
    assert "every frame is black" in error["message"]
    with Client(engine.url) as client, pytest.raises(InputError, match="node decode") as raised:
        client.predict("crops", b"junk", workflow=True)
    assert raised.value.code == "unsupported"


def test_a_stream_goes_through_a_workflow(engine):
    frames = [spot(box, channel) for channel, box in enumerate(BOXES)]
    with Client(engine.url) as client:
        results = list(client.stream("crops", frames, workflow=True))
    assert [result.boxes[0].labels[0].label for result in results] == NAMES


def test_a_bad_frame_keeps_its_place(flow):
    jpeg = encode(plain(0))
    results = flow("video_classify", files={"a": jpeg, "b": jpeg[:-200], "c": jpeg}).json()[
        "results"
    ]
    assert [(r["index"], "error" in r) for r in results] == [(0, False), (1, True), (2, False)]


def test_each_box_gets_its_labels(flow):
    results = flow("crops", SPOTS + encode(spot((0, 0, 0, 0)), ".png")).json()["results"]
    assert [len(result["boxes"]) for result in results] == [1, 1, 1, 0]
    for result, name, box in zip(results, NAMES, BOXES, strict=False):
        assert result["boxes"][0]["labels"][0]["label"] == name
        assert result["boxes"][0]["box"] == pytest.approx(box, abs=3)
    assert flow("crops", encode(spot((0, 0, 0, 0)))).json()["results"][0]["boxes"] == []


def test_branches_merge_and_boxes_undo_a_transform(flow):
    reply = flow("both", SPOTS).json()
    assert tops(reply) == ["green", "blue", "red"]
    for result, box in zip(reply["results"], BOXES, strict=True):
        assert result["boxes"][0]["box"] == pytest.approx(box, abs=4)


def test_a_workflow_describes_what_its_first_node_takes(flow):
    facts = flow("video_classify", b"", "describe=true").json()
    assert (facts["task"], facts["input"]["resize"]) == ("classify", 235)
    facts = flow("crops", b"", "describe=true").json()
    assert (facts["task"], facts["input"]["resize"], facts["input"]["size"]) == (
        "detect",
        None,
        None,
    )


def test_the_example_feeds_a_stock_model_from_a_function_node(flow):
    video = encode_video([plain(0, 90), plain(1, 250), plain(2, 90)], rate=1)
    scores = flow("poster", video).json()
    assert max(scores, key=scores.get) == "green"


def test_64_requests_from_32_callers_get_their_own_answers(flow):
    def ask(number):
        box = (10 + 3 * number, 40, 90 + 3 * number, 160)
        [result] = flow("crops", encode(spot(box, number % 3), ".png")).json()["results"]
        assert result["boxes"][0]["box"] == pytest.approx(box, abs=2.6)
        return result["boxes"][0]["labels"][0]["label"]

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(ask, range(64))) == [NAMES[number % 3] for number in range(64)]


def test_bad_requests_leak_no_threads(engine, flow):
    def threads():
        return sum(process.num_threads() for process in engine.family())

    def send_junk(count):
        return {flow("video_classify", b"junk").json()["error"]["code"] for _ in range(count)}

    send_junk(10)
    before = threads()
    assert send_junk(200) == {"unsupported"}
    assert threads() <= before + 8  # pools come and go; a leak would add 200
