"""`framelane watch` as users run it: a real server, cameras, a webhook and a broker."""

import base64
import gc
import json
import math
import sys
import threading
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import pytest
import simplejpeg

from framelane.client.engine import StreamEngine
from framelane.client.flow.lane import Lane
from framelane.watch.store import EventStore
from framelane.wire import FrameBatch
from support import scenes
from support.cameras import Gate, MjpegCamera, wait_for
from support.pictures import encode, plain, spot
from support.receivers import Broker, Hook
from support.server import framelane
from support.videos import encode_video
from support.watching import Run, event_ids, frames_of, running

# A box swings down across the middle and back up, in 32 frames.
TOPS = [round(70 - 40 * math.cos(step * math.pi / 16)) for step in range(32)]
PACING = [spot((110, top, 210, top + 100)) for top in TOPS]
PARKED = spot((60, 100, 120, 160))

SHARED = """\
version: 1
server: {server}
file: events.jsonl
webhook: {hook}/${{HOOK_KEY}}
mqtt: {{host: 127.0.0.1, port: {port}}}
defaults:
  model: bright_box
  max_latency: 5s
cameras:
"""
ROAD = """\
  road:
    source: http://viewer:${{CAMERA_PASSWORD}}@127.0.0.1:{port}/
    lines: {{gate: "0,0.5,1,0.5"}}
"""
YARD = """\
  yard:
    source: {url}
    offline_after: 2s
    zones: {{bay: {{coordinates: "0,0,0.5,0,0.5,1,0,1"}}}}
    alerts:
      parked: {{stay: 2.5s, events: [enter, leave]}}
      trouble: {{events: [offline, online]}}
"""


def test_no_event_is_lost_in_silence_while_the_file_and_the_receivers_change(server, tmp_path):
    began = datetime.now(UTC)
    with ExitStack() as stack:
        password = "p@ss/w#rd-SECRET"
        road = MjpegCamera([encode(frame) for frame in PACING], login=f"viewer:{password}")
        yard = MjpegCamera([encode(PARKED)], rate=10)
        gate, hook, broker = Gate(server.url), Hook(), Broker(tmp_path)
        for peer in (road, yard, gate, hook, broker):
            stack.enter_context(peer)
        gate.kill()
        first = SHARED.format(server=gate.url, hook=hook.url, port=broker.port)
        first += ROAD.format(port=road.port)
        run = Run(tmp_path, first, CAMERA_PASSWORD=password, HOOK_KEY="key-SECRET")
        stack.callback(run.process.wait)
        stack.callback(run.process.kill)

        run.wait(lambda: "road: cannot reach a server" in run.log)
        gate.start()
        run.wait(lambda: hook.events and broker.events)

        # A camera is added while both receivers are dead, after a save with a mistake in it.
        hook.kill()
        broker.kill(gently=True)
        second = first + YARD.format(url=yard.url)
        run.config.write_text(second.replace("zones", "zonse"))
        run.wait(lambda: "cameras.yard.zonse; did you mean zones?" in run.log)
        run.save_by_rename(second)
        run.wait(lambda: "stay" in run.types("yard"))
        hook.start()
        broker.start()

        # The parked box gives no new alert for a reconnect, or for a change to its camera.
        yard.kill()
        run.wait(lambda: run.types("yard")[-1] == "offline")
        so_far = len(run.types("yard"))
        yard.start()
        run.wait(lambda: "online" in run.types("yard")[so_far:])
        run.config.write_text(second + "    fps: 8\n")
        run.wait(lambda: run.log.partition("changed yard")[2].count("yard: watching"))
        run.wait_for_crossings(4)
        run.config.write_text(first + "    # The yard has gone.\n")
        run.wait(lambda: "leave" in run.types("yard"))
        sent = set(event_ids(run.events()))
        run.wait(lambda: sent <= set(event_ids(hook.events)) & set(event_ids(broker.events)))

        hook.kill()
        run.wait_for_crossings(2)
        run.process.terminate()
        assert run.process.wait(60) == 0, run.log
        wait_for(lambda: event_ids(broker.events) == event_ids(run.events()), what="all events")

    events, summary = run.events(), json.loads((tmp_path / "summary.json").read_text())
    assert len(event_ids(events)) == len(events)
    # A busy machine may add an offline and an online of its own.
    assert [kind for kind in run.types("yard") if "line" not in kind] == ["stay", "leave"]
    # The road was never disturbed: it had one stream, and each of its crossings was sent.
    assert run.log.count("road: watching") == 1
    assert summary["cameras"]["road"]["reconnects"] == 0
    counted = summary["cameras"]["road"]["summary"]["lines"]["gate"]
    assert Counter(event["direction"] for event in run.events("road") if "line" in event) == counted

    delivered, kept = (summary["receivers"]["webhook"][key] for key in ("delivered", "pending"))
    assert kept == len(events) - delivered >= 2
    assert event_ids(hook.events)[:delivered] == event_ids(events)[:delivered]
    assert f"webhook: {delivered} of {len(events)} events delivered, {kept} kept" in run.log
    assert "SECRET" not in run.log + json.dumps([events, summary])

    assert hook.requests[0][0] == "/key-SECRET"
    assert broker.received[0] == ("framelane/road/events", hook.events[0])
    snapshot = (tmp_path / events[0]["snapshot_file"]).read_bytes()
    assert snapshot == base64.b64decode(hook.events[0]["snapshot"])
    assert simplejpeg.decode_jpeg(snapshot)[120, 300].min() > 150, "the line is drawn"
    assert all(began < datetime.fromisoformat(e["at"]) < datetime.now(UTC) for e in events)


def test_recordings_end_and_need_neither_torch_nor_a_receiver(server, tmp_path):
    (tmp_path / "parked.mp4").write_bytes(encode_video([PARKED] * 20, rate=10))
    colours = [plain(0)] * 20 + [plain(1)] * 2 + [plain(0)] * 8 + [plain(2)] * 30
    (tmp_path / "colours.mp4").write_bytes(encode_video(colours, rate=10))
    (tmp_path / "broken.mp4").write_bytes(b"no video")
    (tmp_path / "cameras.yaml").write_text(
        "model: bright_box\n"
        "cameras:\n"
        "  plain: parked.mp4\n"
        "  broken: broken.mp4\n"
        "  lamp:\n"
        "    source: colours.mp4\n"
        "    model: colours\n"
        "    alerts: {labels: [green, blue, bleu], stay: 2}\n"
    )
    code = "import sys; sys.modules.update(torch=None, ts=None, paho=None); "
    code += "from framelane.scripts.cli import main; main()"
    words = ["watch", tmp_path / "cameras.yaml", "--url", server.url]
    done = framelane("-c", code, *words, program=sys.executable)
    assert done.returncode == 0, done.stderr
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert sorted((e["camera"], e["type"], e["zone"], e["label"], e["time"]) for e in events) == [
        ("lamp", "stay", "frame", "blue", pytest.approx(5.0)),
        ("plain", "enter", "frame", "bright", 0.0),
        ("plain", "leave", "frame", "bright", pytest.approx(1.9)),
    ]
    assert "warning: broken: " in done.stderr
    assert "'bleu', which the model never gives; did you mean blue?" in done.stderr


def test_an_alert_may_ask_for_an_attribute_and_a_speed(server, tmp_path):
    (tmp_path / "road.mp4").write_bytes(encode_video(scenes.traffic(), g=10, crf=1))
    text = f"""
        server: {server.url}
        model: bright_box
        file: events.jsonl
        lines: {{gate: "0,0.5,1,0.5"}}
        ground: {scenes.ROAD}
        alerts:
          red: {{attributes: {{colour: [Red]}}}}
          fast: {{faster_than_kmh: 15}}
          racing: {{faster_than_kmh: 25}}
        cameras:
          road:
            source: road.mp4
            attributes: {{colour: {{model: colours}}}}
            clips: {{before: 0.5, after: 0}}
          blind: {{source: road.mp4, attributes: {{colour: {{model: absent}}}}}}
    """
    with Run(tmp_path, text) as run:
        assert run.process.wait(120) == 0, run.log
    for camera, red in ("road", [1, 3]), ("blind", []):
        sent = {
            name: [e["id"] for e in run.events(camera) if e["alert"] == name]
            for name in ("red", "fast", "racing")
        }
        assert sent == {"red": red, "fast": [1, 2, 3, 4], "racing": []}
    assert "events go without the attribute colour" in run.log
    with closing(EventStore(tmp_path / "cameras-data")) as store:
        last = store.events("road").events[0]
        query = "SELECT record FROM objects WHERE camera = 'road'"
        records = [json.loads(record) for (record,) in store.database.read(query)]
    assert last.fields["speed_kmh"] == pytest.approx(18, abs=1)
    assert [r["attributes"]["colour"]["label"] for r in records] == ["red", "blue", "red", "green"]
    assert frames_of(last.clip)[-1][1][:, 128].max(0).argmax() == 1, "it shows the green car"


def test_cameras_share_requests_and_threads_and_leave_nothing_behind(server, tmp_path):
    def save(fps):
        cameras = {f"c{n}": {"source": camera.url, "fps": 2 + n % 3} for n in range(8)}
        cameras["changing"] = {"source": camera.url, "fps": fps, "lines": {"a": "0,0,1,1"}}
        settings = {"server": gate.url, "model": "bright_box", "max_latency": 5, "alerts": {}}
        (tmp_path / "cameras.yaml").write_text(json.dumps(settings | {"cameras": cameras}))

    def living(kind):
        gc.collect()
        return sum(type(thing) is kind for thing in gc.get_objects())

    def status():
        return fleet.status()["cameras"]

    before = living(StreamEngine), living(Lane)
    with MjpegCamera([encode(PARKED)], rate=10) as camera, Gate(server.url) as gate:
        save(4)
        with running(tmp_path / "cameras.yaml") as fleet:
            wait_for(
                lambda: sum(bool(c["occupancy"].get("frame")) for c in status().values()) == 8, 60
            )
            for fps in (5, 6):
                save(fps)
                wait_for(
                    lambda fps=fps: fleet.config.cameras["changing"].feed.keywords["fps"] == fps
                )
                goal = status()["changing"]["answered"] + 8
                wait_for(lambda goal=goal: status()["changing"]["answered"] > goal, 60)
            assert living(StreamEngine) == before[0] + 1
            wait_for(lambda: living(Lane) <= before[1] + 9, 30, "the end of the earlier lanes")
            names = Counter(thread.name for thread in threading.enumerate())
            assert (names["framelane-watch"], names["framelane-read"]) == (1, 9)
    assert max(len(FrameBatch.from_bytes(body).frames) for body in gate.bodies) > 1
    counts = fleet.summary()["cameras"]
    assert counts["c0"]["captured"] < counts["c2"]["captured"], "each has its own fps"
    assert counts["c0"]["summary"]["tracks"][-1]["id"] == 1, "it was not disturbed"
    assert list(counts["changing"]["summary"]["lines"]) == ["a"]
    for each in counts.values():
        assert each["captured"] == each["answered"] + sum(each["dropped"].values())
