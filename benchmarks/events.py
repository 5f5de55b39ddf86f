"""How quickly `watch --port` answers with a million events in its store."""

from __future__ import annotations

import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import requests
from timing import print_machine, print_table, take_turns

from framelane.client.events.messages import message_for
from framelane.watch.fleet import Fleet
from framelane.watch.settings import ServerSettings
from framelane.watch.site import serving
from framelane.watch.store import EventStore
from framelane.watch.store.events import counting
from framelane.web.addresses import PortSettings
from support.cameras import unused_port

EVENTS, CAMERAS, DAYS = 1_000_000, 30, 30
LABELS = ("car", "car", "car", "person", "truck", "bus", "bicycle")


def fill(store: EventStore, now: datetime) -> None:
    step, statements = timedelta(days=DAYS) / EVENTS, []
    for number in range(EVENTS):
        event = {"type": "cross", "line": "gate", "direction": "up", "id": number}
        event["label"] = LABELS[number % len(LABELS)]
        message = message_for(event, f"camera{number % CAMERAS}", now - (EVENTS - number) * step)
        statements += [*store.storing(message, None), *counting([message.fields])]
        if number % 10_000 == 9_999:
            store.database.write(statements)
            statements = []


def main() -> None:
    print_machine()
    now, port = datetime.now(UTC), unused_port()
    asked = {
        "The newest events": ("events", {}),
        "Those of one camera and label": ("events", {"camera": "camera7", "label": "bus"}),
        "Those of 25 days ago": ("events", {"until": (now - timedelta(days=25)).isoformat()}),
        "The page's filters": ("filters", {}),
        "A day's counts": ("counts", {"since": (now - timedelta(days=1)).isoformat()}),
    }

    def get(route: str, query: dict[str, str]) -> None:
        requests.get(f"http://127.0.0.1:{port}/{route}", query, timeout=60).raise_for_status()

    with tempfile.TemporaryDirectory() as folder:
        cameras = Path(folder, "cameras.yaml")
        cameras.write_text("model: any\ncameras: {door: rtsp://127.0.0.1:1/}")
        with closing(Fleet(cameras, ServerSettings())) as fleet:
            fill(fleet.store, now)
            with serving(fleet, PortSettings("127.0.0.1", port)):
                seconds = take_turns({name: partial(get, *asked[name]) for name in asked}, 9)
    rows = [(name, f"{1000 * seconds[name]:.0f}") for name in asked]
    print_table(f"{EVENTS:,} events of {CAMERAS} cameras", ["Request", "ms"], rows)


if __name__ == "__main__":
    main()
