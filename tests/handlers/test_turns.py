"""Requests that share a worker: each in its turn, by its own deadline, and only while wanted."""

import json
import threading
import time

import pytest

from framelane.handlers.model.hooks import Model
from framelane.handlers.pipeline.messages import Part, Request
from framelane.media.video import container
from support.pictures import NAMES, encode, plain, tops
from support.videos import encode_video, jpeg

VIDEO = encode_video([plain(number) for number in range(60)], rate=1)


def request(body, **more):
    return Request(parts=[Part("body", body)], **more)


def reply_of(future):
    reply = future.result(60)
    return reply.status, json.loads(reply.body)


class Stepped(Model):
    """Runs once for each permit, so a test decides how far the work gets."""

    def load(self, *given, **more):
        super().load(*given, **more)
        self.permits, self.runs = threading.Semaphore(0), 0

    def inference(self, batch):
        assert self.permits.acquire(timeout=60)
        self.runs += 1
        return super().inference(batch)


def test_a_short_request_is_answered_in_the_middle_of_long_ones(pipeline):
    shared = pipeline(kind=Stepped, chunk=2)
    videos = [shared.submit(request(VIDEO)) for _ in range(2)]
    shared.model.permits.release(3)
    while shared.model.runs < 3:
        time.sleep(0.01)
    short = shared.submit(request(encode(plain(2))))
    shared.model.permits.release(2)
    assert tops(reply_of(short)[1]) == ["blue"]
    assert not any(video.done() for video in videos)
    shared.model.permits.release(100)
    assert [tops(reply_of(video)[1]) for video in videos] == [NAMES * 20] * 2


def test_a_short_request_is_answered_while_a_video_is_being_scanned(pipeline, monkeypatch):
    scanning, may_end = threading.Event(), threading.Event()
    scan = container.scan

    def endless_scan(*given):
        scanning.set()
        while not may_end.wait(0.001):
            given[-1].deadline.check()
        return scan(*given)

    monkeypatch.setattr("framelane.media.video.reader.scan", endless_scan)
    shared = pipeline()
    video = shared.submit(request(VIDEO))
    assert scanning.wait(60)
    assert tops(reply_of(shared.submit(request(encode(plain(1)))))[1]) == ["green"]
    may_end.set()
    assert tops(reply_of(video)[1]) == NAMES * 20


@pytest.mark.parametrize("how", ["cancel", "gone"])
def test_work_stops_when_its_caller_has_left(pipeline, how):
    left = threading.Event()
    shared = pipeline(kind=Stepped, chunk=2)
    leaver, stayer = shared.submit(request(VIDEO, gone=left.is_set)), shared.submit(request(VIDEO))
    leaver.cancel() if how == "cancel" else left.set()
    shared.model.permits.release(100)
    assert leaver.cancelled() or reply_of(leaver)[1]["error"]["code"] == "abandoned"
    assert tops(reply_of(stayer)[1]) == NAMES * 20
    assert (shared.model.runs <= 32, shared.open_requests) == (True, [])


def test_each_request_has_its_own_deadline(pipeline):
    class Slow(Model):
        def inference(self, batch):
            time.sleep(0.2)
            return super().inference(batch)

    shared = pipeline(kind=Slow, chunk=2, limits={"seconds": 2})
    first = shared.submit(request(VIDEO))
    time.sleep(1.9)
    second = shared.submit(request(encode(plain(0)) * 4))
    assert "deadline" in reply_of(first)[1]["error"]["message"]
    assert tops(reply_of(second)[1]) == ["red"] * 4


def test_no_thread_outlasts_its_request(pipeline, ask):
    shared = pipeline()
    for body in (VIDEO, b"junk", VIDEO[:2000]) * 5:
        ask(shared, body)
    for thread in threading.enumerate():
        if thread.name.startswith("framelane-read_"):
            thread.join(30)
            assert not thread.is_alive()


def test_only_a_single_frame_is_known_to_be_short_and_so_needs_no_hand_over(pipeline):
    shared, frame = pipeline(), jpeg(plain(0))
    jobs = [shared.admit(request(body)) for body in (frame, frame * 2, VIDEO)]
    shared.carry_on()
    assert [reply_of(job.future)[0] for job in jobs] == [200] * 3
    assert [job.may_be_long for job in jobs] == [False, True, True]
