"""Each status is read for what it is, and no body costs more than a few workers."""

import json

import pytest

from framelane.client import Client, ServerError
from framelane.client.jobs.ledger import open_ledger
from framelane.client.jobs.overnight import OvernightJob
from framelane.client.jobs.runner import JobModel
from framelane.wire import FrameBatch, InputError, Options
from support.cameras import Gate, balanced
from support.spies import spied


def refusal(status, kind, message="No."):
    return status, json.dumps({"code": status, "type": kind, "message": message}).encode()


DIED = refusal(500, "InternalServerException", "Worker died.")
STALLED = refusal(408, "RequestTimeoutException")
FULL = refusal(507, "InsufficientStorageException")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    for module in ("http.retries", "sending.link"):
        monkeypatch.setattr(f"framelane.client.{module}.backoff", lambda failures: 0)


@pytest.mark.parametrize(
    ("answer", "kind", "code", "tries"),
    [
        (FULL, ServerError, "busy", 38),
        (STALLED, ServerError, "stalled", 3),
        (DIED, ServerError, "worker_lost", 3),
        (refusal(400, "BadRequestException", "The form is broken."), InputError, "bad_request", 1),
        (refusal(422, "UnprocessableEntityException"), InputError, "damaged", 1),
        (refusal(400, "InvalidKeyException"), ServerError, "bad_token", 1),
        (refusal(403, "ForbiddenException"), ServerError, "bad_url", 1),
        ((400, b"<html>A broken token</html>"), ServerError, "bad_url", 1),
    ],
)
def test_each_status_has_its_code_and_its_tries(answer, kind, code, tries):
    with Gate(None, lambda *_: answer) as gate, pytest.raises(kind) as caught:
        Client(gate.url).predict("colours", b"a body")
    assert (caught.value.code, len(gate.bodies)) == (code, tries)


def test_a_folder_job_gives_up_one_video_and_gets_the_next_past_a_stall(server, video, tmp_path):
    answers = iter([DIED] * 3 + [STALLED] * 4)
    with Gate(server.url, lambda *_: next(answers, None)) as gate, open_ledger(tmp_path) as ledger:
        job = OvernightJob(JobModel(Client(gate.url), "colours"), Options(), ledger)
        outcomes = job.run({"first": video, "second": video})
        assert next(outcomes)[1].code == "worker_lost"
        assert len(gate.bodies) == 3
        assert len(next(outcomes)[1].results) == 3


def test_a_part_that_kills_workers_ends_its_video(server, video):
    bodies = []

    def ask(body, options):
        bodies.append(body)
        raise InputError("too_large" if len(bodies) == 1 else "kills_worker", "No.")

    with pytest.raises(InputError) as caught:
        spied(Client(server.url), ask).predict("colours", video)
    assert (caught.value.code, len(bodies)) == ("kills_worker", 2)


def test_a_stream_waits_out_full_memory_and_stalls(server, colours):
    answers = iter([FULL] * 6 + [STALLED] * 6)
    with Gate(server.url, lambda *_: next(answers, None)) as gate:
        colours.check(list(Client(gate.url).stream("colours", colours.frames(6))), range(6))


def test_a_source_that_always_kills_the_worker_is_held_back_alone(server, colours):
    def rule(body, _):
        return DIED if FrameBatch.from_bytes(body).regions[0][2] == 50 else None

    frames = colours.frames(60)
    with Gate(server.url, rule) as gate:
        stream = Client(gate.url).stream("colours", {"good": frames, "bad": frames[:, :, :50]})
        results = list(stream)
    colours.check([result for result in results if result.source == "good"], range(60))
    assert balanced(stream)["sources"]["bad"]["failed"] == 60
    assert "keep killing" in [r for r in results if r.source == "bad"][-1].error.message
    # Each of the six deaths may take all eight requests that are in flight.
    assert sum(bool(rule(body, None)) for body in gate.bodies) <= 6 * 8
