"""No part of a password is ever taken for a host or a path."""

import base64
import re
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.client import Client, ServerError
from framelane.client.http.addresses import escape_login
from framelane.client.sources.discovery import find_sources
from framelane.wire import InputError, Options
from support.cameras import Gate


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("a1#/?@:[] ü+\\", max_size=8), st.sampled_from(["", "/live", ":554/a?b=c"]))
def test_a_password_is_kept_whole_or_the_address_is_refused(password, tail):
    try:
        parts = urlsplit(escape_login(f"rtsp://me:{password}@cam{tail}"))
    except ValueError as error:
        assert str(error).startswith("rtsp://*** can be read in two ways")  # noqa: PT017
    else:
        assert (parts.username, unquote(parts.password), parts.hostname) == ("me", password, "cam")


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:p%23s%2Fs%3F%25@cam/live",
        "http://cam/video@2x.mjpg",
        "http://[::1]/video?user=me@example.com",
        "udp://@239.0.0.1:1234",
    ],
)
def test_a_proper_address_is_unchanged(url):
    assert escape_login(url) == url


@pytest.mark.parametrize("login", ["me:12/hunter2", "me:12?hunter2", "me:hunter2@cam/a"])
def test_an_address_with_two_readings_is_refused_with_advice(login):
    with pytest.raises(InputError, match="%2F") as camera:
        find_sources(f"rtsp://{login}@127.0.0.1/live", Options())
    with pytest.raises(ServerError, match="%2F") as server:
        Client(f"http://{login}@127.0.0.1")
    assert server.value.code == "bad_url"
    assert "hunter2" not in f"{camera.value!r}{server.value!r}"


@pytest.mark.parametrize("text", ["me:hunter2?@cam/live", "cam/a?p=hunter2", "cam:554/hunter2"])
def test_an_address_without_its_scheme_is_no_pattern(text):
    with pytest.raises(FileNotFoundError) as caught:
        find_sources(text, Options())
    assert "hunter2" not in str(caught.value)


def test_a_name_holds_no_secret_and_is_the_cameras_own():
    tails = [
        "/a?loginpas=hunter2",
        "/a?u=me&p=hunter2",
        "?_sid=hunter2",
        "/hunter2/1",
        "/hunter2/2",
    ]
    tails += ["/a;hunter2", "#hunter2", "/a?p=x@hunter2", "/a@hunter2"]
    urls = [f"rtsp://cam{tail}" for tail in tails]
    names = list(find_sources(urls, Options()))
    assert all(re.fullmatch(r"rtsp://cam/\*\*\*[0-9a-f]{6}", name) for name in names)
    assert list(find_sources(urls[::-1], Options())) == names[::-1]
    for password in ("old", "new"):
        assert list(find_sources(f"rtsp://me:{password}@cam/live", Options())) == [
            "rtsp://***@cam/***1f6ea3"
        ]


@pytest.mark.parametrize("password", ["a#b/c?d", "a@b", "100%", "пароль"])
def test_the_servers_password_works_as_typed(server, video, password):
    seen = []
    with Gate(server.url, lambda body, headers: seen.append(headers["Authorization"])) as gate:
        url = gate.url.replace("://", f"://127.0.0.1:{password}@")
        assert Client(url).predict("colours", video, frames=1).results
    assert seen == [f"Basic {base64.b64encode(f'127.0.0.1:{password}'.encode()).decode()}"]
