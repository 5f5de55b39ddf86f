"""POST /analyse."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import requests

from framelane.server.gateway import analysis
from framelane.server.gateway.app import InferencePort
from framelane.server.gateway.uploads import MemoryBudget
from framelane.server.store.catalogue import LiveBuilds
from framelane.web.access import Access
from framelane.web.answers import Answer
from framelane.web.listener import Listener, bind, listening
from support.cameras import wait_for
from support.scenes import ROAD, traffic
from support.sockets import begin_request
from support.videos import encode_video

COUNTING = f"lines=é:0,0.6,1,0.6&zones=z:0,0.2,1,0.2,1,0.5,0,0.5&anchor=bottom&ground={ROAD}"
SOURCE = {"kind": "video", "frames": 1, "width": 64, "height": 48}


def reply_with(*results, **more):
    return json.dumps({"model": "m", "source": SOURCE, "results": results, "warnings": []} | more)


BOX = {"label": "car", "score": 0.9, "box": [1, 1, 9, 9]}
LONG = reply_with(*({"index": n, "boxes": [BOX]} for n in range(20_000))).encode()


def test_it_gives_what_the_video_would_have_got(engine):
    def post(route, body, **headers):
        return requests.post(f"{engine.url}/{route}", body, headers=headers, timeout=120)

    video = encode_video(traffic(colours=(0, 2)))
    earlier = post("predictions/bright_box?lines=old:0,0.3,1,0.3", video).content
    fresh = post(f"predictions/bright_box?{COUNTING}", video).json()
    assert fresh["summary"]["lines"] == {"é": {"up": 0, "down": 2}}
    assert post(f"analyse?{COUNTING}", earlier).json() == fresh
    assert post("analyse", earlier, Origin="http://other.test").status_code == 403


@pytest.fixture
def port():
    """A gateway with no engine, which the route never needs."""
    app = InferencePort(Access(None, None, ()), MemoryBudget(2**24, 2**23), LiveBuilds(), None)
    bound = bind("127.0.0.1", 0)
    with listening([Listener(app, bound)]):
        yield bound.getsockname()[1]


@pytest.mark.parametrize(
    ("query", "body", "code", "words"),
    [
        ("fps=5", reply_with(), "bad_option", "fps"),
        ("track=true", "[1, 2", "bad_request", "not a model's reply"),
        ("", reply_with(summary={"tracks": [{"id": 1}], "lines": {"id": {}}}), "bad_option", "two"),
        ("", "[" + "{}," * 2**22 + "{}]", "too_large", "request_bytes"),
        ("", "{" * 2**23, "too_large", "framelane analyse"),
    ],
    ids=["option", "json", "columns", "bytes", "memory"],
)
def test_what_cannot_be_analysed_is_refused_with_its_cause(port, query, body, code, words):
    address = f"http://127.0.0.1:{port}/analyse?{query}"
    error = requests.post(address, body, headers={"Accept": "text/csv"}).json()["error"]
    assert error["code"] == code
    assert words in error["message"]


def test_others_are_served_meanwhile_and_the_work_ends_when_its_caller_leaves(port, monkeypatch):
    def processes():
        children = psutil.Process().children()
        return [each for each in children if each.pid not in before]

    monkeypatch.setattr(analysis, "_MOST_WAITING", 1)
    before = {each.pid for each in psutil.Process().children()}
    with begin_request(port, "/analyse", LONG, len(LONG)):
        wait_for(processes, 60, "the process")
        [process] = processes()
        process.suspend()  # so it can end only by being killed
        assert requests.get(f"http://127.0.0.1:{port}/").ok
        assert requests.post(f"http://127.0.0.1:{port}/analyse", reply_with()).status_code == 503
    wait_for(lambda: not processes(), 60, "the end of the process")


def test_the_work_ends_when_its_time_is_up(port, monkeypatch):
    monkeypatch.setattr(analysis, "_CPU_SECONDS", 0.001)
    error = requests.post(f"http://127.0.0.1:{port}/analyse", LONG).json()["error"]
    assert error["code"] == "too_large"
    assert "more than 0.001 s of the server's time" in error["message"]


def test_requests_take_turns(port, monkeypatch):
    running = []

    async def run(call):
        running.append(call)
        await asyncio.sleep(0.05)
        at_once = len(running)
        running.remove(call)
        return Answer.of_json({"at_once": at_once})

    monkeypatch.setattr(analysis, "_run", run)
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(requests.post, [f"http://127.0.0.1:{port}/analyse"] * 4)
        assert [reply.json() for reply in replies] == [{"at_once": 1}] * 4
