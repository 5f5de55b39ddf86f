"""`framelane watch`, as a command and in this process."""

import json
import os
import subprocess
import threading
from contextlib import closing, contextmanager, suppress

from framelane.watch.config import ServerAddress
from framelane.watch.fleet import Fleet
from support.cameras import wait_for
from support.server import FRAMELANE


class Run:
    """The command, and what it has written so far."""

    def __init__(self, folder, text, **variables):
        self.folder, self.config = folder, folder / "cameras.yaml"
        self.config.write_text(text)
        command = [FRAMELANE, "watch", self.config, "--summary", folder / "summary.json"]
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
    with closing(Fleet(path, ServerAddress())) as fleet:
        (thread := threading.Thread(target=fleet.run)).start()
        try:
            yield fleet
        finally:
            fleet.stop()
            thread.join()
