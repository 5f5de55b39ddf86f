"""A camera that drops much of its video says so while it runs."""

import time

from support.cameras import Gate, MjpegCamera, wait_for
from support.pictures import encode, spot
from support.watching import running


def test_a_camera_says_when_it_drops_much(server, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("framelane.watch.health._WINDOW", 2.0)
    camera = MjpegCamera([encode(spot((60, 60, 120, 200)))], 30)
    with camera, Gate(server.url, lambda *_: time.sleep(0.7)) as gate:
        (tmp_path / "cameras.yaml").write_text(
            f"server: {gate.url}\nmodel: bright_box\nalerts: {{}}\ncameras: {{yard: {camera.url}}}"
        )
        with running(tmp_path / "cameras.yaml") as fleet:
            wait_for(lambda: "yard: it drops" in caplog.text, 60)
            status = fleet.status()["cameras"]["yard"]
            gate.rule = lambda *_: None
            camera.freeze()
            wait_for(lambda: "no longer drops" in caplog.text, 60)
    assert (status["state"], status["warnings"][-1]["code"]) == ("dropping", "dropping")
    assert "lower fps" in status["warnings"][-1]["message"]
