"""Live sources stay fresh, come back after any break, and account for every frame."""

import subprocess
import threading
import time
import traceback
from itertools import pairwise

import cv2
import numpy as np
import pytest

from framelane.client import Client
from framelane.wire import FrameBatch, InputError
from support.cameras import (
    Gate,
    MjpegCamera,
    RtspCamera,
    Site,
    Watcher,
    balanced,
    need,
    unused_port,
    wait_for,
)
from support.server import Server
from support.videos import jpeg


@pytest.fixture
def jpegs(colours):
    return [jpeg(frame) for frame in colours.frames(3)]


def assert_runs_on(results):
    assert all(a.index < b.index and a.time < b.time for a, b in pairwise(results))
    assert not any(result.error for result in results)


def test_cameras_come_back_after_a_freeze_and_after_a_kill(client, video, jpegs, tmp_path):
    with RtspCamera(video, tmp_path) as rtsp, MjpegCamera(jpegs) as mjpeg:
        cameras = {"rtsp": rtsp, "mjpeg": mjpeg}
        urls = {name: camera.url for name, camera in cameras.items()}
        stream = client.stream("colours", urls, camera_timeout=1)
        with Watcher(stream) as watcher:
            for name in cameras:
                watcher.wait_for_more(source=name)
            for harm, mend, seconds in (("freeze", "thaw", 4), ("kill", "start", 1)):
                for camera in cameras.values():
                    getattr(camera, harm)()
                time.sleep(seconds)
                for camera in cameras.values():
                    getattr(camera, mend)()
                for name in cameras:
                    watcher.wait_for_more(10, source=name, seconds=10)
    for name, counts in balanced(stream)["sources"].items():
        assert counts["reconnects"] >= 2
        assert counts["answered"] == len(watcher.of(name))
        assert_runs_on(watcher.of(name))
        assert watcher.of(name)[-1].time > 5


def test_a_server_that_loses_its_worker_and_then_restarts(store, jpegs, colours, tmp_path):
    more = threading.Semaphore(30)

    def rationed():
        for frame in colours.frames(90):
            more.acquire()
            yield frame

    with Server(store, tmp_path, models=["colours"]) as server, MjpegCamera(jpegs) as camera:
        stream = Client(server.url).stream("colours", {"file": rationed(), "live": camera.url})
        with Watcher(stream) as watcher:
            wait_for(lambda: len(watcher.of("file")) == 30)
            family = server.family()
            [worker] = [p for p in family if "model_service_worker" in " ".join(p.cmdline())]
            worker.kill()
            more.release(30)
            wait_for(lambda: len(watcher.of("file")) == 60, 60)
            server.kill()
            more.release(30)
            server.start()
            watcher.wait_for_more(source="live", seconds=10)
            wait_for(lambda: len(watcher.of("file")) == 90, 10)
    colours.check(watcher.of("file"), range(90))
    assert_runs_on(watcher.of("live"))
    assert balanced(stream)["sources"]["live"]["dropped"]["server_unavailable"] > 0


def test_overloaded_cameras_drop_old_frames_and_share_the_model(server, jpegs):
    model = threading.Lock()

    def slowly(body, headers):
        with model:
            time.sleep(0.03 * len(FrameBatch.from_bytes(body).frames))

    with (
        Gate(server.url, slowly) as gate,
        MjpegCamera(jpegs, rate=120) as fast,
        MjpegCamera(jpegs, rate=40) as slow,
    ):
        stream = Client(gate.url).stream("colours", {"a": fast.url, "b": slow.url}, duration=3)
        results = list(stream)
    a, b = balanced(stream)["sources"].values()
    assert a["dropped"]["stale"] > a["answered"] > 5
    assert 0.5 < a["answered"] / b["answered"] < 2
    # The oldest go, so the answers reach the end of what was captured.
    assert [r.index for r in results if r.source == "a"][-1] == a["captured"] - 1


def test_a_camera_is_passed_through_and_sampled(server, video, tmp_path):
    with RtspCamera(video, tmp_path) as camera, Gate(server.url) as gate:
        stream = Client(gate.url).stream("colours", camera.url, passthrough=True, every=2)
        with Watcher(stream) as watcher:
            watcher.wait_for_more(15)
    assert all(body[4:8] == b"ftyp" for body in gate.bodies)
    assert_runs_on(watcher.results)
    # Two frames on, the colour has gone one back.
    names = ["red", "green", "blue"]
    phases = {(names.index(r.labels[0].label) - r.index) % 3 for r in watcher.results}
    assert len(phases) == 1
    assert all(result.index % 2 == 0 for result in watcher.results)
    balanced(stream)


def test_a_live_playlist_is_played_at_its_own_rate(client, video, tmp_path):
    command = [need("ffmpeg"), "-v", "error", "-nostdin", "-i", video, "-c", "copy"]
    command += ["-hls_time", "1", "-hls_flags", "omit_endlist", tmp_path / "live.m3u8"]
    subprocess.run(command, check=True)
    with Site(tmp_path) as site:
        stream = client.stream("colours", f"{site.url}/live.m3u8", max_latency=5)
        with Watcher(stream) as watcher:
            watcher.wait_for_more(30)
            assert stream.summary()["seconds"] > 1.3
    assert [result.index for result in watcher.results[:30]] == list(range(30))
    assert balanced(stream)["dropped"] == {}


def test_a_camera_feeds_overlapping_windows(client, jpegs):
    with MjpegCamera(jpegs, rate=40) as camera:
        stream = client.stream("motion", camera.url, window=4, hop=2, max_latency=5, end=1)
        results = list(stream)
    assert len(results) > 5
    assert [r.indices for r in results] == [
        list(range(2 * n, 2 * n + 4)) for n in range(len(results))
    ]
    assert all(result.time == result.start < result.end for result in results)
    balanced(stream)


def test_a_webcam_is_read_as_bgr(client, colours, monkeypatch):
    class Webcam:
        def __init__(self, number):
            self.frames = iter(colours.frames(6)[..., ::-1] if number == 1 else ())
            self.isOpened, self.release = lambda: number == 1, lambda: None

        def read(self):
            frame = next(self.frames, None)
            return frame is not None, frame if frame is None else np.ascontiguousarray(frame)

    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    with Watcher(client.stream("colours", "1", max_latency=5)) as watcher:
        watcher.wait_for_more(12)
    colours.check(watcher.results[:12], range(12))
    with pytest.raises(InputError, match="0: no such webcam"):
        list(client.stream("colours", 0))


def test_passwords_reach_the_camera_and_nothing_else(client, jpegs, caplog, capfd, monkeypatch):
    monkeypatch.setattr("framelane.client.sources.cameras.FIRST_FRAME_SECONDS", 0.2)
    with MjpegCamera(jpegs, login="me:hunter2") as camera:
        host = camera.url.removeprefix("http://")
        stream = client.stream("colours", f"http://me:hunter2@{host}/hunter2?p=hunter2")
        with Watcher(stream) as watcher:
            watcher.wait_for_more()
        assert watcher.results[0].source.startswith(f"http://***@{host}/***")
        seen = [repr(watcher.results), repr(stream.summary())]
        wrong = {
            f"http://you:hunter2@{host}/": "refused the user or password",
            f"rtsp://me:hunter2@127.0.0.1:{unused_port()}/live": "no frame came",
            f"rstp://me:hunter2@{host}/": "no address",
            f"me:hunter2@{host}/live": "No such file",
        }
        for url, message in wrong.items():
            with pytest.raises((InputError, FileNotFoundError), match=message) as caught:
                list(client.stream("colours", url))
            seen += traceback.format_exception(caught.value)
    assert "hunter2" not in "".join([*seen, caplog.text, *capfd.readouterr()])


def test_a_camera_that_is_late_joins_the_others(client, jpegs):
    late = MjpegCamera(jpegs)
    late.port = unused_port()
    with MjpegCamera(jpegs) as early:
        stream = client.stream("colours", {"early": early.url, "late": late.url}, fps=10)
        with Watcher(stream) as watcher:
            watcher.wait_for_more(source="early")
            assert "no frame came" in stream.summary()["sources"]["late"]["error"]
            with late:
                watcher.wait_for_more(source="late")
    assert "error" not in balanced(stream)["sources"]["late"]
