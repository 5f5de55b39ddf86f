"""Bad input gets its own clear error, and costs no other request anything."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from support.pictures import NAMES, encode, plain, tops

AWKWARD = Path(__file__).parents[1] / "awkward"
VIDEO = (AWKWARD / "plain.mp4").read_bytes()
JPEG = encode(plain(0))


@pytest.mark.parametrize(
    ("body", "options", "status", "code", "says"),
    [
        (b"", "", 400, "bad_request", "empty"),
        (b'{"frames": [', "", 400, "bad_request", "JSON"),
        (VIDEO, "fsp=2", 400, "bad_option", "did you mean fps"),
        (VIDEO, "fps=2&frames=3", 400, "bad_option", "keep one"),
        (VIDEO, "fps=nan", 400, "bad_option", "above 0"),
        (VIDEO, "indices=30", 400, "bad_option", "0 to 29"),
        (VIDEO, "window=4", 400, "bad_option", "clip models"),
        (JPEG, "fps=2", 400, "bad_option", "no rising times"),
        (JPEG * 10_001, "", 413, "too_large", "results (10000)"),
        (b"junk" * 100, "", 415, "unsupported", "not an image or video"),
        (pickle.dumps([1]), "", 415, "unsupported", "pickle"),
        ((AWKWARD / "playlist.txt").read_bytes(), "", 415, "unsupported", "playlist"),
        ((AWKWARD / "cut_short.jpg").read_bytes(), "stream=true", 422, "damaged", "cut short"),
        ((AWKWARD / "tone.wav").read_bytes(), "", 422, "no_frames", "no video"),
        (VIDEO, "start=9", 422, "no_frames", "lasts 3 s"),
    ],
    ids=lambda value: f"{len(value)} bytes" if isinstance(value, bytes) else None,
)
def test_an_error_names_its_cause(post, body, options, status, code, says):
    reply = post("colours", body, options)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)
    assert says in reply.json()["error"]["message"]


def test_a_repeated_multipart_name_loses_no_part_however_small(post):
    tiny = encode(plain(1, size=(1, 1)), ".png")
    assert tops(post("colours", files=[("data", tiny), ("data", JPEG)]).json()) == ["green", "red"]


def test_a_part_with_no_file_name_keeps_its_bytes(post):
    assert tops(post("colours", files={"data": (None, JPEG, "image/jpeg")}).json()) == ["red"]


def test_a_misspelt_query_parameter_is_no_frame(post):
    reply = post("colours/invoke?fsp=2", VIDEO, route="models")
    assert reply.json()["error"]["code"] == "bad_option"


def test_a_bad_frame_fails_alone(post):
    parts = {"a": JPEG, "b": JPEG[:-200], "c": b"\x00junk", "d": encode(plain(2))}
    results = post("colours", files=parts).json()["results"]
    assert [r.get("error", {}).get("code") for r in results] == [
        None,
        "damaged",
        "unsupported",
        None,
    ]
    assert results[3]["labels"][0]["label"] == "blue"


def test_a_video_that_breaks_off_is_answered_as_far_as_it_goes(post):
    reply = post("colours", (AWKWARD / "cut_short.mp4").read_bytes(), "every=1").json()
    assert [result["index"] for result in reply["results"]] == list(range(11))
    assert [warning["code"] for warning in reply["warnings"]] == ["damaged"]


def test_good_requests_batched_with_junk_are_answered(post):
    bodies = [*(encode(plain(number)) for number in range(3)), b"junk"]
    with ThreadPoolExecutor(5) as pool:
        # This keeps the one worker busy, so that the next four queue up and go in one batch.
        busy = pool.submit(post, "resnet18", VIDEO, "every=1")
        time.sleep(0.1)
        replies = list(pool.map(lambda body: post("resnet18", body), bodies))
    assert [reply.status_code for reply in (*replies, busy.result())] == [200, 200, 200, 415, 200]
    for body, reply in zip(bodies[:3], replies, strict=False):
        assert tops(reply.json()) == tops(post("resnet18", body).json())


def test_many_callers_each_get_their_own_answer(post):
    def ask(number):
        body = b"".join(encode(plain(number + step)) for step in range(1 + number % 4))
        return tops(post("colours", body).json())

    with ThreadPoolExecutor(32) as pool:
        for number, found in enumerate(pool.map(ask, range(96))):
            assert found == [NAMES[(number + step) % 3] for step in range(1 + number % 4)]


def test_an_unknown_model_is_named(post):
    reply = post("nobody", JPEG)
    assert (reply.status_code, reply.json()["message"]) == (404, "Model not found: nobody")


def test_a_failure_is_logged_under_the_id_that_its_reply_carries_and_is_counted(engine, post):
    request_id = post("colours", b"junk").headers["x-request-id"]
    post("colours", JPEG)
    wanted = ['code="unsupported"', "framelane_frames_total", "framelane_model_seconds_total"]
    for _ in range(100):
        metrics = requests.get(f"{engine.metrics}/metrics", timeout=10).text
        if request_id in engine.log and all(name in metrics for name in wanted):
            break
        time.sleep(0.2)
    [line] = [line for line in engine.log.splitlines() if request_id in line]
    assert "unsupported" in line
    assert all(name in metrics for name in wanted)
