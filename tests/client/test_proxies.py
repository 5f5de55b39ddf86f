"""Frames, tokens and passwords go where they were addressed, whatever the environment holds."""

import logging
from datetime import UTC, datetime

import pytest

from framelane.client import Client, ServerError
from framelane.client.events import Webhook
from framelane.client.events.messages import message_for
from framelane.client.http.transport import proxy_for
from support.receivers import Hook, Proxy

EVENT = message_for({"type": "online"}, "door", datetime.now(UTC))


@pytest.fixture
def proxy(server, monkeypatch):
    with Proxy() as proxy:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "")
        yield proxy


def test_a_local_server_and_webhook_are_not_reached_through_the_proxy(server, proxy, video):
    for url in (server.url, server.url.replace("127.0.0.1", "localhost")):
        assert Client(url, token="secret").predict("colours", video).results
    with Hook() as hook:
        Webhook(hook.url).deliver(EVENT)
    assert (len(hook.events), proxy.asked) == (1, [])


def test_a_public_server_is(proxy):
    with pytest.raises(ServerError):
        Client("http://models.example.com").describe("colours")
    assert proxy.asked == ["http://models.example.com/predictions/colours"]


def test_which_hosts_are_local(proxy, monkeypatch):
    local = ["127.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0", "192.168.1.20", "gpu", "cam.local"]
    assert [host for host in local if proxy_for(f"http://{host}:80/")] == []
    monkeypatch.setenv("no_proxy", "example.org")
    assert proxy_for("https://a.example.org") is None
    assert proxy_for("https://a.example.com") == proxy.url


def test_a_webhook_keeps_its_authorization_and_its_path(tmp_path, monkeypatch, caplog):
    (tmp_path / ".netrc").write_text("default login anonymous password unrelated\n")
    (tmp_path / ".netrc").chmod(0o600)
    monkeypatch.setenv("HOME", str(tmp_path))
    caplog.set_level(logging.DEBUG)
    with Hook() as hook:
        Webhook(f"{hook.url}/hunter2", headers={"authorization": "Bearer mine"}).deliver(EVENT)
        Webhook(hook.url).deliver(EVENT)
    assert [headers["Authorization"] for _, headers in hook.requests] == ["Bearer mine", None]
    assert "hunter2" not in caplog.text
