"""What can be checked of the container's files with no image."""

import runpy

import pytest

from framelane.watch.config import read_config
from framelane.watch.settings import ServerSettings
from framelane.web.access import Access
from framelane.web.answers import Answer
from framelane.web.exchange import Port
from framelane.web.listener import Listener, bind, listening
from support.cameras import self_signed, unused_port
from support.container import context
from support.source import PACKAGES, ROOT

fault_of = runpy.run_path(str(ROOT / "container" / "health.py"))["fault_of"]


class ReadyWithNoCamera(Port):
    async def answer(self, exchange):
        await exchange.send(Answer(200 if exchange.path == "/ready" else 503, {}, b"offline"))


def test_the_image_gets_every_package_and_nothing_that_is_gone():
    assert set(PACKAGES) <= set(context())
    assert [name for name in context() if not (ROOT / name).exists()] == []


def test_the_cameras_file_is_valid(monkeypatch):
    monkeypatch.setenv("CAMERA_URL", "rtsp://door.example/live")
    config = read_config(ROOT / "container" / "cameras.yaml", ServerSettings())
    assert ([*config.cameras], [*config.receivers], [*config.warnings]) == (["drive"], ["mqtt"], [])


@pytest.mark.parametrize("has_tls", [False, True])
def test_the_health_check_finds_the_port_by_flag_or_variable(has_tls, tmp_path, monkeypatch):
    bound, tls = bind("127.0.0.1", 0), None
    port = str(bound.getsockname()[1])
    assert fault_of(["tini", "--", "framelane", "watch", "cameras.yaml", ""]) is None
    if has_tls:
        tls = self_signed(tmp_path / "cert.pem", "DNS:video.example"), tmp_path / "cert.key"
        monkeypatch.setenv("FRAMELANE_TLS_CERT", str(tls[0]))
    serve = ["tini", "--", "framelane", "serve", "--host", "0.0.0.0"]
    with listening([Listener(ReadyWithNoCamera(Access(None, None, ())), bound, tls)]):
        monkeypatch.setenv("FRAMELANE_PORT", port)
        assert fault_of(serve) is None
        assert fault_of(["tini", "--", "framelane", "watch", "cameras.yaml"]) == "offline"
        monkeypatch.setenv("FRAMELANE_PORT", str(unused_port()))
        assert "does not answer" in fault_of(serve)
        assert fault_of([*serve, f"--port={port}"]) is None
