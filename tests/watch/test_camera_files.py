"""The file of cameras: as people write it, with their mistakes, and while they save it."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

from framelane.client.events import Outboxes
from framelane.client.events.messages import message_for
from framelane.scripts.cli import app
from framelane.watch import saved_file
from framelane.watch.config import read_config
from framelane.wire.errors import ConfigError
from framelane.wire.values import duration
from support.cameras import wait_for
from support.chats import Busy

ROOT = Path(__file__).parents[2]
DOOR = "model: m\ncameras:\n  door:\n    source: rtsp://me:SECRET@camera/live\n"
ZONE = "0,0,1,0,1,1"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "p@ss/w#rd SECRET")
    monkeypatch.delenv("UNSET", raising=False)

    def read(text, encoding="utf-8"):
        (tmp_path / "cameras.yaml").write_text(text, encoding)
        return read_config(tmp_path / "cameras.yaml")

    return read


def test_the_example_checks_and_is_the_one_in_the_docs(tmp_path):
    text = (ROOT / "examples/cameras.yaml").read_text()
    (tmp_path / "cameras.yaml").write_text(text)
    variables = dict.fromkeys(("MQTT_PASSWORD", "CAMERA_PASSWORD"), "SECRET")
    variables["WEBHOOK_URL"] = "https://hooks.example/SECRET"
    done = CliRunner().invoke(app, ["watch", f"{tmp_path}/cameras.yaml", "--check"], env=variables)
    assert done.exit_code == 0, done.exception
    assert "  waiting: events stay; zones step; stay 60 s; quiet 600 s\n" in done.stdout
    assert "SECRET" not in done.output
    assert [path.name for path in tmp_path.iterdir()] == ["cameras.yaml"]
    assert text in (ROOT / "docs/watch.md").read_text()


def test_a_camera_takes_the_defaults_that_it_does_not_set(read, tmp_path):
    cameras = read(f"""
        server: {{url: "http://one", token: abc}}
        defaults:
          model: m
          fps: 5
          threshold: 0.4
          zones: {{a: "{ZONE}", b: "{ZONE}"}}
          alerts: {{near: {{zones: a}}, long: {{stay: 1m}}}}
        cameras:
          007: 0
          no:
            source: clips/a.mp4
            server: http://two
            every: 3
            threshold:
            transport: udp
            zones: {{a: null}}
            alerts: {{long: {{stay: 5}}}}
          off: {{enabled: false, source: "${{UNSET}}"}}
    """).cameras
    assert list(cameras) == ["007", "no"]
    first, second = cameras.values()
    shape = (0, 0, 1, 0, 1, 1)
    zones = {"a": shape, "b": shape}
    assert first.feed.keywords == {"fps": 5, "threshold": 0.4, "zones": zones}
    assert second.feed.keywords == {
        "every": 3,
        "transport": "udp",
        "zones": {"b": shape},
    }
    assert (first.feed.source, second.feed.source) == ("0", f"{tmp_path}/clips/a.mp4")
    assert (first.feed.server.token, second.feed.server.token) == ("abc", "")
    assert (first.rules["long"].stay, second.rules["long"].stay) == (60, 5)


@pytest.mark.parametrize(
    "zones",
    [
        "{step: [0, 0, 1, 0, 1, 1]}",
        "{step: [[0, 0], [1, 0], [1, 1]]}",
        "{step: ['0,0', '1, 0', '1,1']}",
        "{step: {coordinates: '0,0,1,0,1,1'}}",
        "[{name: step, points: '0,0,1,0,1,1'}]",
        "[step: '0,0,1,0,1,1']",
        "step:0,0,1,0,1,1",
    ],
)
def test_a_zone_may_be_written_in_any_usual_way(read, zones):
    feed = read(f"{DOOR}    zones: {zones}").cameras["door"].feed
    assert feed.keywords["zones"] == {"step": (0, 0, 1, 0, 1, 1)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lists_other_names_and_encodings_mean_the_same(read, encoding):
    clean = read(f"{DOOR}    max_latency: 1\n    alerts: {{tür: {{labels: [a], stay: 90}}}}")
    other = (
        "x-shared: &shared {Model: m}\r\nCameras:\r\n"
        "- name: door\r\n  <<: *shared\r\n  url: rtsp://me:SECRET@camera/live\r\n"
        "  max-latency: 1000ms\r\n  alerts:\r\n  - {name: tür, objects: a, loitering_time: 1m30s}"
    )
    assert read(other, encoding).cameras == clean.cameras


def test_a_variable_is_one_value_whatever_it_holds(read):
    config = read(
        "model: ${UNSET:-m}\ncameras:\n  door:\n    source: rtsp://me:${KEY}@camera/live\n"
        "    prompts:\n    - ${KEY}\n    - $${KEY} for $5"
    )
    feed = config.cameras["door"].feed
    assert (feed.model, feed.source) == ("m", "rtsp://me:p%40ss%2Fw%23rd%20SECRET@camera/live")
    assert feed.keywords["prompts"] == ("p@ss/w#rd SECRET", "${KEY} for $5")
    assert config.variables.hide(feed.source) == "rtsp://me:${KEY}@camera/live"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it names no camera"),
        ("rtsp://me:SECRET@camera", "it holds no settings"),
        ("version: 2\nnew: 1", "version is '2', but this Framelane reads version 1"),
        ("camera: {}", "unknown setting camera; did you mean cameras?"),
        ("cameras: [rtsp://me:SECRET@camera]", "cameras must give each entry a name"),
        ("cameras: {door: rtsp://me:SECRET@camera}", "cameras.door has no model"),
        (
            "cameras: {door: {ffmpeg: {}}}",
            "cameras.door.ffmpeg is a setting of Frigate's; write source",
        ),
        ("cameras: {door: [source: rtsp://me:SECRET@camera]}", "cameras.door must hold settings"),
        (f"{DOOR}source: x", ": source belongs to a camera"),
        (f"{DOOR}    ca_file: none.pem", "ca_file is 'none.pem', but must be a readable file"),
        (f"{DOOR}    zones: {{a: {{objects: car}}}}", "zones.a.objects belongs in an alert"),
        (f"{DOOR}  door: x", "door is given twice (line 3)"),
        (f"{DOOR}     fps: 5", "line 5 is not valid YAML"),
        (f"{DOOR}mqtt:\n  password: *SECRET", "line 6 is not valid YAML"),
        (f"version:\xa01\n{DOOR}", "no-break spaces"),
        (f"{DOOR}    fps: 0", "cameras.door.fps is '0', but must be a number above 0"),
        (f"{DOOR}    fps: ${{KEY}}", "cameras.door.fps is '${KEY}', but must be"),
        (
            f"{DOOR}    fps: ${{UNSET}}",
            "cameras.door.fps needs the variable UNSET, which is not set",
        ),
        (f"{DOOR}    fps: ${{KEY", "has a ${ that starts no variable"),
        (f"{DOOR}    fps: a{{FRIGATE_X}}", "write ${FRIGATE_X}"),
        (f"{DOOR}    frames: 5", "cameras.door: "),
        (
            f"{DOOR}    lines: {{a: '0,360,640,360'}}",
            "cameras.door.lines.a has 640, but points are",
        ),
        (f"{DOOR}    zones: {{a: '0,0,1,1'}}", "a rectangle needs all four corners"),
        (f"{DOOR}    zones: {{step: '{ZONE}'}}\n    alerts: {{zone: stpe}}", "did you mean step?"),
        (f"{DOOR}    alerts: {{a: {{events: cross}}}}", "alerts.a: its events need a line"),
        (f"{DOOR}    alerts: {{a: {{events: stay}}}}", "say how long"),
        (
            f"{DOOR}    alerts: {{a: {{stay: 1:30}}}}",
            "alerts.a.stay is '1:30', but must be seconds",
        ),
        (f"{DOOR}    alerts: {{a: {{to: mqtt}}}}", "'mqtt', which is no receiver"),
        (f"{DOOR}    classes: car\n    alerts: {{labels: bus}}", "classes leave out 'bus'"),
        (f"{DOOR}    only_changes: true\n    alerts: {{stay: 5}}", "only_changes skips"),
        (f"{DOOR}alerts: {{a: {{zones: nowhere}}}}", "defaults.alerts.a fits no camera"),
        (f"{DOOR}  b: rtsp://b\nannotate: a.mp4", "cameras door and b have the same annotate"),
        (f"{DOOR}server: ftp://me:SECRET@host", "the server of cameras.door"),
        (f"{DOOR}webhook: hooks.example/SECRET", "webhook: the address of a webhook must start"),
        (f"{DOOR}webhook: {{url: 'http://h', headers: SECRET}}", "webhook.headers must give each"),
        (f"{DOOR}mqtt: {{host: h, password:SECRET}}", "unknown setting mqtt.password:..."),
        (f"{DOOR}mqtt: {{host: h, password: [SECRET]}}", "mqtt.password: it must be one piece"),
        (f"{DOOR}mqtt: {{host: h, topic_prefix: a/#}}", "must be a topic with no +, # or first $"),
        (f"{DOOR}mqtt: {{host: h, password: SECRET}}", "mqtt: a broker's password needs a user"),
        (f"{DOOR}mqtt: {{port: 1883}}", "mqtt has no host"),
        (f"{DOOR}    clips: {{before: 1h}}", "clips.before is '1h', but must be at most a minute"),
        (
            f"{DOOR}storage: {{keep: 30}}",
            "storage.keep is '30', but must be a number with its unit",
        ),
        (f"{DOOR}storage: {{max_size: 5}}", "storage.max_size is '5', but must be a"),
        (f"{DOOR}    alerts: {{faster_than_kmh: 50}}", "a speed needs the camera's ground"),
        (f"{DOOR}    alerts: {{attributes: {{colour: red}}}}", "has no attribute 'colour'"),
        (
            f"{DOOR}    attributes: {{colour: {{model: s, prompts: [a red car, a van]}}}}\n"
            "    alerts: [{attributes: {colour: [red car]}}]",
            "'red car' is not among the prompts of colour; did you mean a red car?",
        ),
        (f"{DOOR}file: .", "is a folder"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_no_secret(read, text, message):
    with pytest.raises(ConfigError, match=r"cameras\.yaml: ") as caught:
        read(text)
    assert message in str(caught.value)
    assert "SECRET" not in str(caught.value).upper()


def test_receivers_keep_their_names_when_the_list_changes(read):
    both = read(f"{DOOR}webhook: ['http://a/SECRET', 'http://b', {{name: c, url: 'http://c'}}]")
    assert list(both.receivers) == ["the webhook at http://a", "the webhook at http://b", "c"]
    assert list(read(f"{DOOR}mqtt: {{enabled: false}}").receivers) == ["stdout"]


def test_a_save_does_not_cut_short_a_pause_that_a_webhook_asked_for(read):
    with Busy(429, 3600) as busy:
        text = f"{DOOR}webhook: {busy.url}"
        outboxes = Outboxes(read(text).receivers)
        outboxes.send([message_for({"type": "online"}, "door", datetime.now(UTC))])
        wait_for(lambda: outboxes.summary()["webhook"]["error"])
        outboxes.change(read(f"{text}\nfps: 5").receivers)
        outboxes.close(0.1)
    assert len(busy.posts) == 1


def test_lengths_of_time():
    written = ["90", "1.5 min", "1m 30s", "90 Seconds", "90000ms", "0.025h"]
    assert [duration(text) for text in written] == [90] * len(written)
    for text in ("", "-1", "1,5", "1 30", "1m30", "5 weeks", "nan"):
        with pytest.raises(ValueError, match="seconds"):
            duration(text)


def test_a_save_counts_once_it_is_whole(tmp_path, monkeypatch):
    clock, path = [0.0], tmp_path / "cameras.yaml"
    monkeypatch.setattr(saved_file, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    path.write_text(DOOR + "  yard: rtsp://yard\n")
    file = saved_file.SavedFile(path)

    def saves_within(seconds):
        found = 0
        for _ in range(int(seconds * 4)):
            clock[0] += 0.25
            found += file.was_saved()
        return found

    path.unlink()
    assert saves_within(0.5) == 0
    path.write_text(DOOR)
    assert saves_within(4) == 0, "it may be a copy that has stalled"
    path.write_text(DOOR + "  yard: rtsp://yard\n")
    assert saves_within(9) == 0, "it is as it was"
    path.write_text(DOOR + "  shed: rtsp://shed\n")
    assert saves_within(2) == 1
    path.write_text(DOOR)
    assert saves_within(9) == 1, "the last camera was removed"
