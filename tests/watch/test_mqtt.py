"""What a real broker is given: the events, the will, and Home Assistant's discovery."""

import json
import re
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.client.events import Outboxes
from framelane.client.events.messages import message_for
from framelane.watch.receivers.settings import MqttSettings
from framelane.watch.receivers.topics import level
from framelane.wire import InputError
from support.cameras import self_signed, unused_port, wait_for
from support.receivers import Broker
from support.watching import running

ZONE = "{{ step }}/1"
CAMERAS = {
    "a/b": {
        "state": "watching",
        "occupancy": {ZONE: {"person": 2, "dog": 1}},
        "crossings": {"gate": {"up": 4, "down": 0}},
    },
    "a+b": {"state": "offline", "occupancy": {"frame": {}}, "crossings": {}},
}


def mqtt_at(url, **settings):
    return MqttSettings(host=url, **settings).receiver()


def entering(camera="door", snapshot=b"jpeg", **more):
    return message_for({"type": "enter", **more}, camera, datetime.now(UTC), snapshot)


def send(broker, *messages, **settings):
    with Outboxes({"mqtt": mqtt_at(broker.url, **settings)}) as outboxes:
        outboxes.send(messages)
        wait_for(lambda: not outboxes.summary()["mqtt"]["pending"], 60)
    counts = outboxes.summary()["mqtt"]
    wait_for(lambda: len(broker.received) == counts["delivered"])
    return counts


def report(mqtt, cameras):
    """Report until all is published, which may take several turns on a slow machine."""
    for _ in range(10):
        mqtt.report(cameras)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("aB2F%/+#é \0\uffff"))
def test_no_two_names_share_a_level(name):
    assert unquote(level(name)) == name
    assert not set(level(name)) & set("/+#\0\uffff")


def test_each_camera_has_a_topic_of_its_own_and_a_plain_name_stays(tmp_path):
    names = {"a/b": "a%2Fb", "a+b": "a%2Bb", "a_b": "a_b", "Tür 50%": "Tür 50%"}
    with Broker(tmp_path) as broker:
        send(broker, *map(entering, names), topic_prefix="home/cameras/")
    topics = {event["camera"]: topic for topic, event in broker.received}
    assert topics == {name: f"home/cameras/{own}/events" for name, own in names.items()}


@pytest.mark.parametrize("limit", ["message_size_limit", "max_packet_size"])
def test_events_over_the_size_limit_go_without_their_pictures(tmp_path, limit):
    large = [entering(snapshot=bytes(5000), id=number) for number in range(3)]
    with Broker(tmp_path, f"{limit} 2000") as broker:
        counts = send(broker, *large, entering(label="long" * 1000), entering(id=3))
    got = [(event["id"], bool(event["snapshot"])) for event in broker.events]
    assert got == [(0, False), (1, False), (2, False), (3, True)]
    assert counts["dropped"] == {"refused": 1}


def test_subscribers_learn_of_a_death_and_of_a_stop(tmp_path):
    with Broker(tmp_path) as broker:
        code = "from framelane.watch.receivers.settings import MqttSettings; "
        code += f"MqttSettings(host={broker.url!r}).receiver().open(); input()"
        with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as process:
            wait_for(lambda: broker.state.get("framelane/status") == "online", 120)
            process.kill()
        wait_for(lambda: broker.retained() == {"framelane/status": "offline"})
        with closing(mqtt_at(broker.url, discovery=False)) as mqtt:
            report(mqtt, CAMERAS)
            held = broker.retained()
            assert held["framelane/status"] == held["framelane/a%2Fb/status"] == "online"
            assert all(topic.startswith("framelane/") for topic in held)
        wait_for(lambda: "online" not in broker.retained().values())


def entities(held):
    """What Home Assistant would show: each entity's state, by its device's name and its own."""
    shown, ids = {}, set()
    for topic in (topic for topic in held if topic.startswith("homeassistant/")):
        assert re.fullmatch(r"homeassistant/(binary_)?sensor/[\w-]+/[\w-]+/config", topic, re.A)
        config = json.loads(held[topic])
        assert config["unique_id"] not in ids
        ids.add(config["unique_id"])
        is_available = all(held[each["topic"]] == "online" for each in config["availability"])
        state = held[config["state_topic"]] if is_available else "unavailable"
        shown[config["device"]["name"], config["name"]] = state
    return shown


def test_home_assistant_finds_the_counts_and_zones_and_forgets_those_removed(tmp_path):
    with Broker(tmp_path) as broker, closing(mqtt_at(broker.url)) as mqtt:
        report(mqtt, CAMERAS)
        held = broker.retained()
        assert entities(held) == {
            ("a/b", "Camera"): "online",
            ("a/b", f"{ZONE} count"): "3",
            ("a/b", f"{ZONE} occupancy"): "3",
            ("a/b", "gate up"): "4",
            ("a/b", "gate down"): "0",
            ("a+b", "Camera"): "offline",
            ("a+b", "frame count"): "unavailable",
            ("a+b", "frame occupancy"): "unavailable",
        }
        labels = held["framelane/a%2Fb/zones/{{ step }}%2F1/labels"]
        assert json.loads(labels) == {"person": 2, "dog": 1}

        broker.kill()  # which loses what it had retained
        broker.start()
        wait_for(lambda: not mqtt._connection.is_open)
        report(mqtt, CAMERAS)
        assert broker.retained() == held

        report(mqtt, {"a+b": CAMERAS["a+b"]})
        assert {camera for camera, _ in entities(broker.retained())} == {"a+b"}
        assert not [topic for topic in broker.retained() if "a%2Fb" in topic]


def test_what_was_removed_between_two_runs_leaves_home_assistant(tmp_path):
    def run_until(condition, **cameras):
        settings = {"server": nowhere, "model": "any", "mqtt": broker.url, "cameras": cameras}
        (path := tmp_path / "cameras.yaml").write_text(json.dumps(settings))
        with running(path):
            wait_for(condition, 60)

    def names():
        configs = [text for topic, text in dict(broker.state).items() if topic.endswith("/config")]
        return {(c["device"]["name"], c["name"]) for c in map(json.loads, filter(None, configs))}

    nowhere, line = f"http://127.0.0.1:{unused_port()}", "0,0.5,1,0.5"
    door = {"source": nowhere, "lines": {"kept": line, "old": line}, "zones": {"z": "0,0,1,0,1,1"}}
    with Broker(tmp_path) as broker:
        run_until(lambda: ("yard", "frame count") in names(), door=door, yard=nowhere)
        with closing(mqtt_at(broker.url)) as mqtt:  # as if the camera had given frames
            crossings = {"kept": {"up": 1}, "old": {"up": 1}}
            report(mqtt, {"door": {"state": "watching", "occupancy": {}, "crossings": crossings}})
        wait_for(lambda: ("door", "old up") in names())
        left = {("door", "Camera"), ("door", "kept up")}
        run_until(lambda: names() == left, door={"source": nowhere, "lines": {"kept": line}})
        assert not [topic for topic in broker.retained() if re.search("yard|/old/|/z", topic)]


@pytest.mark.parametrize("rule", ["acl_file {}", "retain_available false"])
def test_a_broker_that_takes_only_events_still_gets_them(tmp_path, rule, caplog):
    (tmp_path / "acl").write_text("topic write framelane/+/events\n")
    with Broker(tmp_path, rule.format(tmp_path / "acl")) as broker:
        with closing(mqtt_at(broker.url)) as mqtt:
            report(mqtt, CAMERAS)
            mqtt.deliver(entering())
        wait_for(lambda: broker.events)
    assert caplog.text.count("does not take retained messages") == 1


def test_a_broker_over_tls_that_refuses_the_password_is_reported_at_once(tmp_path, caplog):
    pem = self_signed(tmp_path / "broker.pem")
    (tmp_path / "passwords").touch()
    settings = f"certfile {pem}\nkeyfile {pem.with_suffix('.key')}\n"
    with Broker(tmp_path, f"{settings}password_file {tmp_path}/passwords") as broker:
        url = broker.url.replace("mqtt://", "mqtts://me:SECRET@")
        with Outboxes({"trusted": mqtt_at(url, ca_file=str(pem)), "unknown": mqtt_at(url)}):
            wait_for(lambda: "not authorized" in caplog.text)
            wait_for(lambda: "certificate is refused" in caplog.text)
    assert "SECRET" not in caplog.text


@pytest.mark.parametrize(
    "url", ["a SECRET", "ftp://h/SECRET", "mqtt://me:SECRET@", "mqtt://h:SECRET", "mqtt://[SECRET"]
)
def test_a_bad_address_is_refused_and_not_quoted(url):
    with pytest.raises(InputError, match="must start with") as caught:
        mqtt_at(url)
    assert "SECRET" not in str(caught.value)
