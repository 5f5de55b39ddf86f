"""A request that kills its worker, and what other callers and orchestrators see meanwhile."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from framelane.client import Client
from framelane.wire import InputError
from support.pictures import encode, plain
from support.videos import encode_video

# flows/left_half.py dies of this.
DEADLY = encode_video([plain(0, size=(14, 14))] * 10)
STARTED = "The right half is not looked at"


@pytest.mark.parametrize(
    ("route", "name"),
    [
        ("predictions", "left_half"),
        pytest.param("wfpredict", "own_preprocess", marks=pytest.mark.slow),
    ],
)
def test_a_request_that_kills_workers_is_refused_and_no_other_fails(engine, post, route, name):
    def status(path):
        return requests.get(f"{engine.url}/{path}", timeout=60).status_code

    def ask(body):
        return requests.post(f"{engine.url}/{route}/{name}", files={"a": body}, timeout=300)

    def keep_asking():
        statuses = []
        while not deadly.done():
            statuses.append(ask(encode(plain(1))).status_code)
            time.sleep(0.1)
        return statuses

    assert (status("ready"), status(f"ready/{name}"), status("ready/none")) == (200, 200, 404)
    starts, seen = engine.log.count(STARTED), set()
    with ThreadPoolExecutor(2) as pool:
        deadly = pool.submit(ask, DEADLY)
        others = pool.submit(keep_asking)
        while not deadly.done():
            seen.add(tuple(map(status, ("ready", f"ready/{name}", "ready/colours", "ping"))))
            time.sleep(0.3)
    assert set(others.result()) == {200}
    assert (503, 503, 200, 200) in seen
    for reply in (deadly.result(), ask(DEADLY)):
        assert (reply.status_code, reply.json()["error"]["code"]) == (422, "kills_worker")
    with Client(engine.url) as client, pytest.raises(InputError, match="died each of the 3 times"):
        client.predict(name, DEADLY, workflow=route == "wfpredict")
    assert ask(encode(plain(1))).ok
    assert engine.log.count(STARTED) == starts + 3
