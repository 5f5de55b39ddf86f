"""Events on their way to a file, a webhook and a real broker."""

import base64
import json
import threading
import time
import weakref
from datetime import UTC, datetime

import numpy as np
import pytest
import simplejpeg

from framelane.client.events import Outboxes, Reporter, Webhook, delivery_lines
from framelane.client.events.backlog import MemoryBacklog
from framelane.client.events.messages import message_for
from framelane.client.events.outbox import EventQueue
from framelane.client.events.receiver import NotDelivered, Receiver
from framelane.wire import Box, InputError, Result
from support.cameras import self_signed, wait_for
from support.receivers import Hook

NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)
CROSS = {"type": "cross", "line": "gate", "direction": "up", "id": 7, "label": "car", "time": 8.5}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("framelane.client.events.outbox.backoff", lambda failures: 0.02)


def numbered(*numbers, camera="door", snapshot=b"jpeg"):
    return [message_for(CROSS | {"id": number}, camera, NOON, snapshot) for number in numbers]


def ids(events):
    return [event["id"] for event in events]


def frame(index, shade, track=None, events=(), size=(120, 160)):
    return Result(
        source="door",
        index=index,
        time=float(index),
        at=f"2030-01-02T12:00:{index % 60:02}.000Z",
        boxes=[Box("car", 0.9, (40, 60, 120, 110), id=track)] if track else [],
        events=list(events),
        pixels=np.full((*size, 3), shade, np.uint8),
    )


def test_a_message_has_the_time_of_the_event_and_a_drawn_snapshot():
    result = frame(10, 0, 7, [CROSS, CROSS], size=(1440, 2560))
    first, second = Reporter({"gate": (0, 0.5, 1, 0.5)}).messages(result)
    sent = json.loads(first.to_json())
    pixels = simplejpeg.decode_jpeg(base64.b64decode(sent.pop("snapshot")))
    assert sent.pop("event_id") != second.fields["event_id"]
    assert sent == {"version": 1, "at": "2030-01-02T12:00:08.500Z", "camera": "door", **CROSS}
    assert pixels.shape == (720, 1280, 3)
    assert pixels[360, 900].min() > 200, "the line"
    assert pixels[54:56, 40].max() > 80, "the box, at half its size"
    assert not result.pixels.any()


def test_an_object_that_has_gone_is_shown_where_it_was_last_seen():
    reporter = Reporter()
    reporter.messages(frame(0, 200, 7))
    reporter.messages(frame(1, 50))
    events = [{"type": "leave", "id": 7, "time": 0}, {"type": "crowd"}]
    shown = [simplejpeg.decode_jpeg(m.snapshot) for m in reporter.messages(frame(2, 9, 8, events))]
    assert [np.median(pixels) for pixels in shown] == pytest.approx([200, 9], abs=3)


def test_few_frames_are_kept_however_many_tracks_pass():
    reporter, kept = Reporter(), []
    for index in range(200):
        result = frame(index, 0, index + 1)
        kept.append(weakref.ref(result.pixels))
        reporter.messages(result)
    assert sum(pixels() is not None for pixels in kept) == 2


def test_a_webhook_that_was_down_gets_its_events_in_order(caplog):
    with Hook() as hook:
        hook.kill()
        url = hook.url.replace("://", "://me:pa#ss-SECRET@") + "/SECRET?x=SECRET"
        with Outboxes({"hook": Webhook(url, headers={"X-Key": "SECRET"})}) as outboxes:
            outboxes.send(numbered(1, 2, 3))
            wait_for(lambda: "cannot be reached" in caplog.text)
            hook.start()
    assert ids(hook.events) == [1, 2, 3]
    path, headers = hook.requests[0]
    assert (path, headers["X-Key"]) == ("/SECRET?x=SECRET", "SECRET")
    assert base64.b64decode(headers["Authorization"].split()[1]) == b"me:pa#ss-SECRET"
    assert headers["Idempotency-Key"] == hook.events[0]["event_id"]
    assert "takes events again" in caplog.text
    assert "SECRET" not in caplog.text
    assert delivery_lines(outboxes.summary()) == ["hook: 3 of 3 events delivered"]


def test_each_event_goes_out_without_waiting_for_the_next():
    with Hook() as hook, Outboxes({"hook": Webhook(hook.url)}) as outboxes:
        for number in (1, 2, 3):
            outboxes.send(numbered(number))
            wait_for(lambda: not outboxes.summary()["hook"]["pending"], 5)
        assert ids(hook.events) == [1, 2, 3]


@pytest.mark.parametrize("limit", [{"most_events": 4}, {"most_bytes": 12}])
def test_a_stuck_webhook_holds_up_nothing_and_loses_the_oldest(limit, caplog):
    released = threading.Event()
    with Hook(lambda event: released.wait(10) and 200) as hook:
        outbox = EventQueue(Webhook(hook.url), MemoryBacklog(**limit))
        outbox.put(*numbered(0))
        wait_for(lambda: hook.requests)
        for message in numbered(*range(1, 20)):
            outbox.put(message)
        stuck = outbox.counts()
        released.set()
        outbox.close()
    assert (stuck["events"], stuck["dropped"], stuck["pending"]) == (20, {"queue_full": 16}, 4)
    assert ids(hook.events) == [0, 17, 18, 19]
    assert caplog.messages[-1].endswith("16 dropped as its queue was full")


@pytest.mark.parametrize("status", [413, 500])
def test_an_event_that_is_never_taken_does_not_block_the_rest(status, caplog):
    hook = Hook(lambda event: status if event["id"] == 1 else 200)
    with hook, Outboxes({"hook": Webhook(hook.url)}) as outboxes:
        outboxes.send(numbered(1, 2, 3))
    assert ids(hook.events) == [2, 3]
    assert outboxes.summary()["hook"]["dropped"] == {"refused": 1}
    assert f"refused an event: it answered {status}" in caplog.text


@pytest.mark.parametrize("status", [302, 401, 500, 503])
def test_what_is_still_waiting_at_the_end_is_counted_and_said(status, caplog):
    with Hook(lambda event: status) as hook:
        outboxes = Outboxes({"hook": Webhook(hook.url)})
        outboxes.send(numbered(1, 2))
        wait_for(lambda: len(hook.requests) > 6)
        outboxes.close(0)
    assert delivery_lines(outboxes.summary()) == [
        "hook: 0 of 2 events delivered, 2 dropped as they were still waiting at the end"
    ]
    assert "2 dropped" in caplog.messages[-1]


def test_a_corrected_address_gets_what_was_waiting():
    with Hook(lambda event: 404) as wrong, Hook() as right:
        with Outboxes({"hook": Webhook(wrong.url)}) as outboxes:
            outboxes.send(numbered(1, 2))
            wait_for(lambda: wrong.requests)
            outboxes.change({"hook": Webhook(right.url)})
        assert ids(right.events) == [1, 2]


def test_a_webhook_must_prove_who_it_is(tmp_path, caplog):
    hook = Hook()
    hook.certificate = self_signed(tmp_path / "hook.pem")
    with hook, Outboxes({"hook": Webhook(hook.url)}) as outboxes:
        outboxes.send(numbered(1))
        wait_for(lambda: "certificate is refused" in caplog.text)
        outboxes.change({"hook": Webhook(hook.url, ca_file=str(hook.certificate))})
    assert ids(hook.events) == [1]


def test_a_mended_file_of_certificates_counts_though_the_settings_are_the_same(tmp_path):
    hook, trusted = Hook(), self_signed(tmp_path / "trusted.pem")
    hook.certificate = self_signed(tmp_path / "hook.pem")

    def receivers():
        webhook = Webhook(hook.url, ca_file=str(trusted))
        webhook.settings = "the same"
        return {"hook": webhook}

    with hook, Outboxes(receivers()) as outboxes:
        outboxes.send(numbered(1))
        wait_for(lambda: outboxes.summary()["hook"]["error"])
        trusted.write_bytes(hook.certificate.read_bytes())
        outboxes.change(receivers())
    assert ids(hook.events) == [1]


@pytest.mark.parametrize(
    "url", ["SECRET", "ftp://h/SECRET", "http://me:SECRET@", "http://h:SECRET", "http://[SECRET"]
)
def test_a_bad_address_is_refused_and_not_quoted(url):
    with pytest.raises(InputError, match="must start with") as caught:
        Webhook(url)
    assert "SECRET" not in str(caught.value)


class Choosy(Receiver):
    """Raises the next of `faults` for each message, and notes what it was given and when."""

    shown = "it"

    def __init__(self, *faults):
        self.faults, self.calls = list(faults), []

    def send(self, message):
        self.calls.append((message.fields["id"], message.snapshot, time.monotonic()))
        if self.faults:
            raise self.faults.pop(0)


@pytest.mark.parametrize("retry_after", [None, 3600])
def test_an_event_whose_picture_is_refused_goes_without_it(retry_after):
    receiver = Choosy(NotDelivered("it answered 413", "picture", retry_after))
    with Outboxes({"it": receiver}) as outboxes:
        outboxes.send(numbered(1, 2))
    assert [call[:2] for call in receiver.calls] == [(1, b"jpeg"), (1, None), (2, b"jpeg")]
    assert outboxes.summary()["it"]["delivered"] == 2


def test_a_receiver_that_asks_for_a_pause_gets_it_even_at_a_stop():
    receiver = Choosy(NotDelivered("it answered 429", retry_after=0.5))
    with Outboxes({"it": receiver}) as outboxes:
        outboxes.send(numbered(1))
        wait_for(lambda: receiver.calls)
    first, second = (call[2] for call in receiver.calls)
    assert second - first >= 0.5
