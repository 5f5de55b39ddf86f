"""The routes of `watch --port`, on a store that is filled by hand. tests/page has the page."""

import csv
import io
import socket
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from framelane.client.events.messages import message_for
from framelane.watch.fleet import Fleet
from framelane.watch.settings import ServerSettings
from framelane.watch.site import serving
from framelane.watch.store.files import media_name
from framelane.web.addresses import PortSettings, asks_token
from support.cameras import self_signed, unused_port, wait_for
from support.chats import Ntfy
from support.receivers import Broker
from support.server import framelane
from support.watching import Run

NOON = datetime(2025, 5, 4, 12, tzinfo=UTC)
ODD = '=Tür "1"\\'
CAR = {"type": "cross", "line": "gate", "direction": "up", "label": "car"}
PERSON = {"type": "enter", "zone": "step", "label": "person"}


@contextmanager
def site_in(folder):
    """Gives a store, and a function that asks its site. No camera is started."""
    (folder / "cameras.yaml").write_text("model: any\ncameras: {door: rtsp://127.0.0.1:1/}")
    port = unused_port()

    def get(path, headers=None, **query):
        return requests.get(f"http://127.0.0.1:{port}{path}", query, headers=headers, timeout=60)

    fleet = Fleet(folder / "cameras.yaml", ServerSettings())
    with closing(fleet), serving(fleet, PortSettings("127.0.0.1", port)):
        yield fleet.store, get


@pytest.fixture(scope="module")
def get(tmp_path_factory):
    """Ten cars at the door, twenty minutes apart from noon, and a person with the fourth."""
    with site_in(tmp_path_factory.mktemp("site")) as (events, get):
        for n in range(10):
            events.add(message_for(CAR | {"id": n}, "door", NOON + timedelta(minutes=20 * n)))
        for kind in ("enter", "leave"):
            event = PERSON | {"type": kind, "id": 99}
            events.add(message_for(event, ODD, NOON + timedelta(hours=1), b"jpeg"))
        yield get


def ids(reply):
    return [event["id"] for event in reply.json()["events"]]


def test_events_come_newest_first_a_page_at_a_time(get):
    pages, cursor = [], None
    while cursor or not pages:
        reply = get("/events", limit=4, cursor=cursor)
        pages.append(ids(reply))
        cursor = reply.json()["next"]
    assert pages == [[9, 8, 7, 6], [5, 4, 99, 99], [3, 2, 1, 0]]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"camera": ODD}, [99, 99]),
        ({"label": "car", "camera": "", "until": "2025-05-04T12:40Z"}, [1, 0]),
        ({"since": "2025-05-04T16:40+02:00"}, [9, 8]),
        ({"since": "2025-05-04T16:40 02:00"}, [9, 8]),
        ({"since": "2025-05-04 16:40", "tz": "Europe/Berlin"}, [9, 8]),
        ({"label": "car", "camera": ODD}, []),
    ],
)
def test_events_are_filtered(get, query, found):
    assert ids(get("/events", **query)) == found


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/events?camra=door", "did you mean camera?"),
        ("/events?since=yesterday", "must be a date or a time"),
        ("/events?since=0001-01-01", "from 1970 on"),
        ("/events?limit=0", "1 to 1000"),
        ("/events?cursor=x", "an earlier page"),
        ("/events?since=2025-05-05&until=2025-05-04", "until is before since"),
        ("/counts?tz=../UTC", "must be a time zone"),
        ("/counts?tz=Europe", "must be a time zone"),
        ("/counts.csv?since=2020-01-01", "32 days at a time"),
        ("/live?cameras=door", "a whole number"),
    ],
)
def test_a_bad_query_is_told_why(get, path, words):
    reply = get(path)
    assert reply.status_code == 400
    assert words in reply.json()["error"]["message"]


def test_a_shared_clip_is_served_by_range_with_each_events_place_in_it(tmp_path):
    with site_in(tmp_path) as (events, get):
        messages = [message_for(CAR, "door", NOON + timedelta(seconds=s), b"jpeg") for s in (0, 7)]
        clip = tmp_path / "cameras-data" / "clips" / media_name(messages[0].fields, ".mp4")
        for message in messages:
            events.add(message, events.files.name_of(clip))
        assert [event["clip"] for event in get("/events").json()["events"]] == [None, None]
        clip.parent.mkdir(parents=True)
        clip.write_bytes(bytes(range(100)))
        later, first = get("/events").json()["events"]
        assert (first["clip_offset"], later["clip_offset"]) == (0, 7)
        part, picture = get(later["clip"], {"Range": "bytes=10-12"}), get(later["snapshot"])
        assert (part.status_code, part.content) == (206, bytes([10, 11, 12]))
        assert part.headers["Content-Type"] == "video/mp4"
        assert (picture.content, picture.headers["Content-Type"]) == (b"jpeg", "image/jpeg")
        assert picture.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        clip.unlink()
        for path in (later["clip"], "/events/none/clip.mp4", "/events/..%2F/watch.sqlite"):
            assert get(path).status_code == 404


def test_counts_go_by_the_whole_hours_of_the_callers_zone(get):
    day = {"since": "2025-05-04T17:10", "until": "2025-05-04T21:01", "tz": "Asia/Calcutta"}
    table = get("/counts", **day).json()
    assert table["hours"] == [f"2025-05-04T{hour}:00:00+05:30" for hour in range(17, 22)]
    assert [list(row.values()) for row in table["rows"]] == [
        [ODD, None, "step", None, "person", [0, 1, 0, 0, 0]],
        ["door", "gate", None, "up", "car", [2, 3, 3, 2, 0]],
    ]
    saved = get("/counts.csv", **day, label="person").content
    assert saved.startswith(
        b"\xef\xbb\xbfcamera,start,end,line,zone,direction,label,count,seconds_seen\r\n"
    )
    _, *rows = csv.reader(io.StringIO(saved.decode()))
    hour = ["2025-05-04 18:00:00", "2025-05-04 19:00:00"]
    assert rows[1] == [f"'{ODD}", *hour, "", "step", "", "person", "1", "0"]
    assert [row[-2] for row in rows] == list("01000")


def test_an_hour_that_was_not_watched_is_told_from_a_quiet_one(tmp_path):
    now = datetime.now(UTC)
    with site_in(tmp_path) as (events, get):
        events.add(message_for(CAR, "door", now))
        for _ in range(3):
            events.note_watched(["door", "yard"], 20.2)
        seen = get("/counts", since=(now - timedelta(hours=3)).isoformat()).json()["seconds_seen"]
    assert (list(seen), seen["door"][:3], sum(seen["door"])) == (["door"], [0, 0, 0], 61)


def test_the_day_on_which_the_clocks_go_back_has_25_hours(tmp_path):
    with site_in(tmp_path) as (events, get):
        for hour in (0, 1, 1):
            events.add(message_for(CAR, "door", datetime(2025, 10, 26, hour, 30, tzinfo=UTC)))
        [row] = get("/counts", until="2025-10-27", tz="Europe/Berlin").json()["rows"]
    assert row["counts"] == [0, 0, 1, 2, *[0] * 21]


def test_another_name_and_another_sites_page_are_refused(get):
    for path in ("/", "/events", "/live", "/health"):
        assert get(path, {"Host": "example.test"}).status_code == 403
        assert get(path, {"Origin": "http://example.test"}).status_code == 403
    assert "default-src 'none'" in get("/").headers["Content-Security-Policy"]
    assert requests.post(get("/events").url, timeout=60).status_code == 405


def test_a_guarded_site_says_why_it_is_unwell_and_its_receivers_hear_of_it(tmp_path):
    tokens, pem = tmp_path / "tokens.json", self_signed(tmp_path / "site.pem")
    flags = ["--port", "0", "--tokens", tokens, "--allow-origin", "https://app.example.test"]
    flags += ["--tls-cert", pem, "--tls-key", pem.with_suffix(".key")]
    with socket.socket() as closed, Ntfy() as ntfy, Broker(tmp_path) as broker:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        text = f"""
            server: http://{nowhere}
            discord: http://{nowhere}/SECRET
            ntfy: {ntfy.url}/site
            mqtt: {broker.url}
            cameras:
              '{ODD}': {{source: 'rtsp://me:SECRET@{nowhere}/', model: any, offline_after: 0.5}}
        """
        with Run(tmp_path, text, *flags) as run:

            def get(path, **headers):
                return requests.get(run.url + path, headers=headers, verify=pem, timeout=60)

            reason = "a camera is offline; a receiver is failing"
            run.wait(lambda: get("/health").json() == {"status": "unhealthy", "reason": reason})
            for path in ("/events", "/live", "/status", "/metrics", "/counts.csv", "/filters"):
                assert get(path).json()["type"] == "InvalidKeyException"
            assert get("/").ok

            token = framelane("token", "add", "phone", "--tokens", tokens).stdout.strip()
            login = {"Authorization": f"Bearer {token}", "Origin": "https://app.example.test"}
            health, metrics = get("/health", **login), get("/metrics", **login).text
            assert health.status_code == 503
            assert health.headers["Access-Control-Allow-Origin"] == login["Origin"]
            assert f"the camera {ODD} is offline (" in health.json()["reason"]
            assert "discord is failing (it cannot be reached)" in health.json()["reason"]
            assert "SECRET" not in health.text + metrics + get("/status", **login).text
            samples = {
                (sample.name.removeprefix("framelane_"), *sample.labels.values()): sample.value
                for family in text_string_to_metric_families(metrics)
                for sample in family.samples
            }
            assert samples["camera_up", ODD] == samples["receiver_up", "discord"] == 0
            assert samples["camera_events_total", ODD] == 1
            assert samples["receiver_events_pending", "discord"] == 1

            run.wait(lambda: ntfy.posts and f"framelane/{ODD}/status" in broker.state)
            assert (ntfy.posts[0]["title"], ntfy.posts[0]["text"].split()[0]) == (ODD, "offline")
            assert broker.state["framelane/status"] == "online"
        wait_for(lambda: broker.state["framelane/status"] == "offline")


def test_a_token_is_asked_for_beyond_loopback_unless_that_is_turned_off():
    hosts = ("127.0.0.1", "::1", "localhost", "0.0.0.0", "::", "site.lan")
    assert [asks_token(host, None, None) for host in hosts] == [False] * 3 + [True] * 3
    assert not asks_token("0.0.0.0", False, None)


def test_a_port_that_is_taken_or_not_given_is_named(tmp_path):
    (tmp_path / "cameras.yaml").write_text("model: any\ncameras: {door: rtsp://127.0.0.1:1/}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        busy = framelane("watch", "cameras.yaml", "--port", port, cwd=tmp_path)
    assert (busy.returncode, f"port {port} on 127.0.0.1 is not free" in busy.stderr) == (1, True)
    assert "add --port" in framelane("watch", "cameras.yaml", "--auth", cwd=tmp_path).stderr
