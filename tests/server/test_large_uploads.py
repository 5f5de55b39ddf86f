"""Bodies that are too large to go through TorchServe's JVM. benchmarks/flood.py has a timed run."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import requests

from support.cameras import wait_for
from support.huge import padded
from support.pictures import NAMES, encode, plain, tops
from support.server import Server
from support.sockets import begin_request
from support.videos import encode_video

RELEASED = Path(__file__).parents[1] / "compatibility" / "0.1.0" / "store"
VIDEOS = [encode_video([plain(number)] * 10) for number in range(3)]
LARGE = 2**21


def eight_at_once(url, size):
    """The replies to eight videos of `size` bytes, whose colours come round in order."""
    bodies = [padded(video, size) for video in VIDEOS]
    ask = partial(requests.post, url, headers={"Framelane-Options": "frames=1"}, timeout=200)
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(ask, (bodies[n % 3] for n in range(8))))


def assert_right(replies):
    assert [tops(reply.json()) for reply in replies] == [[NAMES[n % 3]] for n in range(8)]


def test_eight_videos_of_76_mb_at_once_are_all_answered(engine):
    assert_right(eight_at_once(f"{engine.url}/predictions/colours", 76_000_000))


def test_a_large_body_reaches_a_workflow_and_a_stock_model_whole(engine, post):
    direct = post("crops", VIDEOS[1], route="wfpredict").json()
    assert post("crops", padded(VIDEOS[1], LARGE), route="wfpredict").json() == direct
    bitmap = encode(plain(2, size=(720, 1280)), ".bmp")
    for scores in (post("stock", bitmap).json(), post("stock", files={"data": bitmap}).json()):
        assert max(scores, key=scores.get) == "blue"


def test_large_and_small_parts_keep_their_order_and_their_options(post):
    sizes = [(720, 1280), (8, 8), (64, 64)] * 2
    frames = [("frame", encode(plain(n, size=size), ".bmp")) for n, size in enumerate(sizes)]
    options = ("options", (None, json.dumps({"top_k": 1}) + " " * 2000))
    reply = post("colours", files=[*frames, options]).json()
    assert tops(reply) == NAMES * 2
    assert {len(result["labels"]) for result in reply["results"]} == {1}


@pytest.mark.slow
def test_a_large_upload_that_is_left_in_the_queue_fails_no_other_of_its_batch(store, tmp_path):
    with Server(store, tmp_path, ["colours"]) as server, ThreadPoolExecutor(1) as pool:
        [worker] = [each for each in server.family() if "--sock-name" in each.cmdline()]
        url = f"{server.url}/predictions/colours"

        def queued():
            [facts] = requests.get(f"{server.management}/models/colours", timeout=60).json()
            return facts["jobQueueStatus"]["pendingRequests"]

        worker.suspend()
        waiting = []
        while not queued():
            waiting.append(begin_request(server.port, "/predictions/colours", VIDEOS[0]))
        before = queued()
        with begin_request(server.port, "/predictions/colours", padded(VIDEOS[0], LARGE)):
            other = pool.submit(requests.post, url, padded(VIDEOS[2], LARGE), timeout=60)
            wait_for(lambda: queued() >= before + 2)
        wait_for(lambda: "the caller left" in server.log)
        worker.resume()
        assert tops(other.result().json()) == ["blue"]
        assert "empty" not in server.log
        for connection in waiting:
            connection.close()


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--direct"]], ids=["gateway", "direct"])
def test_the_archives_of_an_earlier_release_and_workflows_do_not_hang(tmp_path, flags):
    store = shutil.copytree(RELEASED, tmp_path / "store")
    with Server(store, tmp_path, flags=flags) as server:
        assert_right(eight_at_once(f"{server.url}/predictions/colours", 76_000_000))
        replies = eight_at_once(f"{server.url}/wfpredict/crops", 76_000_000)
        assert [len(reply.json()["results"]) for reply in replies] == [1] * 8
        # These pass whole from node to node, and so through the JVM in any case.
        frames = np.broadcast_to(plain(1, size=(1080, 1920)), (12, 1080, 1920, 3))
        np.save(tmp_path / "frames.npy", frames)
        body, url = (tmp_path / "frames.npy").read_bytes(), f"{server.url}/wfpredict/crops"
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda _: requests.post(url, body, timeout=200), range(8)))
        assert [len(reply.json()["results"]) for reply in replies] == [12] * 8
