"""`framelane watch`, as a command and in this process."""

import itertools
import json
import os
import re
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress

import av

from framelane.watch.fleet import Fleet
from framelane.watch.settings import ServerSettings
from support.cameras import RtspCamera, wait_for
from support.server import FRAMELANE


class Run:
    """The command, and what it has written so far."""

    def __init__(self, folder, text, *flags, program=FRAMELANE, **variables):
        self.folder, self.config = folder, folder / "cameras.yaml"
        self.config.write_text(text)
        command = [program, "watch", self.config, "--summary", folder / "summary.json", *flags]
        with (folder / "watch.log").open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | variables)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self.folder / "watch.log").read_text()

    @property
    def url(self):
        """The address of the site's page, for a run with --port."""
        self.wait(lambda: "page is at" in self.log)
        return re.search(r"page is at (\S+)", self.log)[1]

    def events(self, camera=None):
        path = self.folder / "events.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [event for event in map(json.loads, lines) if camera in (None, event["camera"])]

    def types(self, camera):
        return [event["type"] for event in self.events(camera)]

    def wait(self, condition):
        with suppress(AssertionError):
            wait_for(lambda: condition() or self.process.poll() is not None, 60)
        assert condition(), self.log

    def wait_for_crossings(self, count):
        goal = len(self.events("road")) + count
        self.wait(lambda: len(self.events("road")) >= goal)

    def save_by_rename(self, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").rename(self.config)


def event_ids(events):
    return list(dict.fromkeys(event["event_id"] for event in events))


@contextmanager
def running(path):
    with closing(Fleet(path, ServerSettings())) as fleet:
        (thread := threading.Thread(target=fleet.run)).start()
        try:
            yield fleet
        finally:
            fleet.stop()
            thread.join()


class StagedCamera(RtspCamera):
    """An RTSP camera in H.264 that shows whatever `picture` is at the moment."""

    def __init__(self, picture, folder):
        super().__init__(None, folder)
        self.picture = picture

    def _run(self, program, *words):
        if program == self.programs[0]:
            return super()._run(program, *words)
        return threading.Thread(target=self._publish, daemon=True).start()

    def _publish(self):
        with (
            suppress(av.FFmpegError),
            av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as container,
        ):
            stream = container.add_stream("libx264", 10, {"g": "10", "tune": "zerolatency"})
            stream.height, stream.width = self.picture.shape[:2]
            stream.thread_count, began = 1, time.monotonic()
            for number in itertools.takewhile(lambda _: self.processes, itertools.count()):
                time.sleep(max(0, began + number / 10 - time.monotonic()))
                frame = av.VideoFrame.from_ndarray(self.picture, "rgb24")
                frame.pts = number
                container.mux(stream.encode(frame))


def frames_of(clip):
    """The time and the pixels of each frame of a video."""
    with av.open(clip) as container:
        return [(f.time, f.to_ndarray(format="rgb24")) for f in container.decode(video=0)]
