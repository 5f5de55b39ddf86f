"""The gateway's own limits, with an engine that only counts the bytes that reach it."""

import asyncio
import email
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.server.gateway import uploads
from framelane.server.gateway.app import InferencePort
from framelane.server.gateway.calls import Call
from framelane.server.gateway.forms import find_parts, read_form, with_unique_names
from framelane.server.store.catalogue import LiveBuilds
from framelane.web import listener, static
from framelane.web.access import Access
from framelane.web.answers import Answer, Refusal
from framelane.web.origins import as_origin
from framelane.wire import InputError
from support.cameras import wait_for
from support.server import free_ports
from support.sockets import begin_request, read_reply

MIB = 2**20


class Counting:
    """Counts a body's bytes. On the path /hold it then never answers."""

    @asynccontextmanager
    async def ask(self, call):
        if call.path == "/hold":
            await asyncio.Event().wait()
        yield Answer.of_json({"size": len(call.body)})


@pytest.fixture
def room():
    return uploads.MemoryBudget(10 * MIB, 8 * MIB)


@pytest.fixture
def port(room, monkeypatch):
    monkeypatch.setattr(uploads, "_STALLED_SECONDS", 0.2)
    number = free_ports()
    app = InferencePort(Access(None, None, ()), room, LiveBuilds(), Counting())
    with listener.listening([listener.Listener(app, listener.bind("127.0.0.1", number))]):
        yield number
    assert (room.free, room.queue) == (10 * MIB, [])


def send(port, body):
    return requests.post(f"http://127.0.0.1:{port}/count", body, timeout=30)


def leave(connections, capsys):
    """Close them, and wait until the log has told of each."""
    log = []

    def is_told():
        log.append(capsys.readouterr().err)
        return "".join(log).count("the caller left") == len(connections)

    capsys.readouterr()
    for connection in connections:
        connection.close()
    wait_for(is_told)


def test_an_idle_upload_and_an_unfinished_head_are_ended(port, monkeypatch):
    for module in (uploads, listener):
        monkeypatch.setattr(module, "IDLE_SECONDS", 0.3)
    with begin_request(port, "/count", b"start", 1000) as stalled:
        assert read_reply(stalled)[0] == 408
        assert stalled.recv(1) == b""
    for start in (b"", b"POST /count HT"):
        with socket.create_connection(("127.0.0.1", port), 10) as slow:
            slow.sendall(start)
            assert slow.recv(1) == b""


def test_an_offer_to_upgrade_is_declined_and_costs_no_byte_of_the_body(port):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    for size in (10, MIB):
        with begin_request(port, "/count", bytes(size), headers=offer) as connection:
            assert read_reply(connection) == (200, {"size": size})


def test_endless_headers_are_refused(port):
    with pytest.raises(ConnectionError):
        begin_request(port, "/count", b"", headers={"X": "x" * 64 * MIB})


def test_a_stalled_upload_gives_way_and_an_announced_size_holds_nothing(port, room, capsys):
    promises = [begin_request(port, "/count", b"x", 8 * MIB) for _ in range(14)]
    with begin_request(port, "/count", bytes(7 * MIB), 8 * MIB) as stalled:
        wait_for(lambda: room.free == 3 * MIB)
        assert send(port, bytes(6 * MIB)).json() == {"size": 6 * MIB}
        assert read_reply(stalled)[0] == 408
    leave(promises, capsys)


def test_uploads_that_would_each_fill_a_part_of_the_memory_go_in_turn(port, room, monkeypatch):
    monkeypatch.setattr(uploads, "_STALLED_SECONDS", 60)
    half = bytes(4 * MIB)
    # The halves of any three would leave no room for the rest of one.
    first = begin_request(port, "/count", half, 8 * MIB)
    wait_for(lambda: room.free == 6 * MIB)

    def in_halves(_):
        with begin_request(port, "/count", half, 8 * MIB) as connection:
            connection.sendall(half)
            return read_reply(connection)

    with ThreadPoolExecutor(10) as pool:
        flood = pool.map(in_halves, range(10))
        wait_for(lambda: len(room.queue) == 11)
        assert send(port, bytes(200_000)).ok
        with first:
            first.sendall(half)
            replies = [read_reply(first), *flood]
    assert replies == [(200, {"size": 8 * MIB})] * 11


def test_a_large_frame_does_not_wait_behind_videos():
    async def read(budget, size):
        async def receive():
            return {"type": "http.request", "body": bytes(size)}

        reader = uploads.BodyReader(budget, receive)
        async with reader.watched({"content-length": size}):
            return len(await reader.read())

    async def run():
        budget = uploads.MemoryBudget(200 * MIB, 100 * MIB)
        budget.free = 0
        video = asyncio.create_task(read(budget, 10 * MIB))
        await asyncio.sleep(0)
        assert (await read(budget, 3 * MIB), video.done()) == (3 * MIB, False)
        budget.free = 10 * MIB
        assert await video == 10 * MIB

    asyncio.run(run())


def test_full_memory_refuses_a_large_body_but_no_frame_and_is_freed_when_callers_go(
    port, room, monkeypatch, capsys
):
    monkeypatch.setattr(uploads, "_WAIT_SECONDS", 0.2)
    held = [begin_request(port, "/hold", bytes(5 * MIB)) for _ in range(2)]
    wait_for(lambda: room.free == 0)
    assert send(port, bytes(2 * MIB)).status_code == 507
    assert send(port, bytes(200_000)).json() == {"size": 200_000}
    leave(held, capsys)
    assert room.free == 10 * MIB


def test_a_body_of_unknown_length_meets_the_limit_too(port):
    reply = send(port, (bytes(MIB) for _ in range(9)))
    assert (reply.status_code, reply.json()["error"]["code"]) == (413, "too_large")


def test_the_page_is_served_with_a_strict_policy_and_nothing_beside_it(port, tmp_path, monkeypatch):
    (tmp_path / "page").mkdir()
    for name in ("page/index.html", "page/main.js", "secret.txt"):
        (tmp_path / name).write_text(name)
    monkeypatch.setattr(static, "_FOLDER", tmp_path / "page")
    url = f"http://127.0.0.1:{port}"
    page, script = requests.get(url), requests.get(f"{url}/page/main.js")
    assert (page.text, script.text) == ("page/index.html", "page/main.js")
    assert script.headers["Content-Type"].startswith("text/javascript")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "media-src 'self' blob:" in page.headers["Content-Security-Policy"]
    assert requests.get(f"{url}/page/..%2Fsecret.txt").status_code == 404


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "b", "a~2", "a~3", "options"]),
            st.lists(st.sampled_from([b"\r\n", b"--", b"ed", b"\xff", b' name="a"'])).map(b"".join),
        ),
        min_size=1,
    ),
)
def test_parts_get_names_of_their_own_and_keep_their_content(parts):
    head = b'--edge\r\nContent-Disposition: form-data; name="%s"; filename="a"\r\n\r\n'
    body = (
        b"".join(head % name.encode() + value + b"\r\n" for name, value in parts) + b"--edge--\r\n"
    )
    assert [body[content] for _, content in find_parts(body, b"edge")] == [v for _, v in parts]
    sent = with_unique_names(bytearray(body), b"edge", ["options"])
    found = email.message_from_bytes(b"Content-Type: multipart/x; boundary=edge\r\n\r\n" + sent)
    assert [part.get_payload(decode=True) for part in found.get_payload()] == [v for _, v in parts]
    names = [part.get_param("name", header="content-disposition") for part in found.get_payload()]
    assert all(new.startswith(old) for new, (old, _) in zip(names, parts, strict=True))
    assert all(name == "options" or names.count(name) == 1 for name in names)


def test_a_form_is_read_whole_or_refused():
    def read(body, kind="multipart/form-data; boundary=edge"):
        return read_form(Call(id="", method="", path="", headers={"content-type": kind}, body=body))

    part = b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n\xff\r\n"
    parts, end = part % b"name=a" + part % b'filename="c"; name="b"', b"--edge--\r\n"
    assert read(parts + end) == [("a", b"\xff", False), ("b", b"\xff", True)]
    for body in (b"", parts, parts + b"--edge\r\n", parts + part % b"filename=a" + end):
        with pytest.raises(InputError, match="malformed"):
            read(body)
    with pytest.raises(InputError, match="malformed"):
        read(parts + end, "multipart/form-data")


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        ("HTTPS://Example.com:443/app/", "https://example.com"),
        ("http://[::1]:3000", "http://[::1]:3000"),
        ("http://bücher.test", "http://xn--bcher-kva.test"),
        ("localhost:3000", None),
        ("https://*.example.com", None),
    ],
)
def test_an_origin_is_written_as_a_browser_sends_it(typed, origin):
    assert as_origin(typed) == origin


def test_a_refusal_has_the_type_that_torchserve_would_give_it():
    kinds = {
        403: "ForbiddenException",
        405: "MethodNotAllowedException",
        408: "RequestTimeoutException",
        503: "ServiceUnavailableException",
        507: "InsufficientStorageException",
    }
    assert {
        status: json.loads(Refusal(status, "").answer.body)["type"] for status in kinds
    } == kinds
