"""A camera says what is wrong with it while it runs."""

import json
import time

from support.cameras import Gate, MjpegCamera, wait_for
from support.pictures import encode, spot
from support.watching import running


def test_a_camera_says_when_it_drops_much_and_which_end_is_silent(
    server, tmp_path, monkeypatch, caplog
):
    def status():
        return fleet.status()["cameras"].get("yard", {})

    def types():
        return [event.fields["type"] for event in fleet.store.events().events][::-1]

    def wait_until(key, value):
        wait_for(lambda: (found.update(status()), found.get(key))[1] == value, 60, value)

    monkeypatch.setattr("framelane.watch.health._WINDOW", 2.0)
    camera, found = MjpegCamera([encode(spot((60, 60, 120, 200)))], 30), {}
    with camera, Gate(server.url, lambda *_: time.sleep(0.7)) as gate:
        settings = {
            "server": gate.url,
            "model": "bright_box",
            "alerts": {"on": "offline,online"},
            "offline_after": 3,
        }
        (path := tmp_path / "c.yaml").write_text(
            json.dumps(settings | {"cameras": {"yard": camera.url}})
        )
        with running(path) as fleet:
            wait_until("state", "dropping")
            assert "lower fps" in found["warnings"][-1]["message"]
            gate.rule = lambda *_: (503, b"")
            wait_until("error", "the server does not answer")
            camera.kill()
            wait_until("error", "the camera sends no video")
            wait_for(lambda: "no longer drops" in caplog.text, 60)
        with camera, running(path) as fleet:
            gate.rule = lambda *_: None
            wait_for(lambda: types()[-1] == "online", 60)
            assert set(types()[1::2]) == {"online"}, "the restart neither repeats nor forgets"
    assert "yard: it drops" in caplog.text
