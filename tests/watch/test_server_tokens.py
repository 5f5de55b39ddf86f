"""The command's token goes to the main server alone."""

import pytest

from framelane.watch.config import read_config
from framelane.watch.settings import ServerSettings


@pytest.mark.parametrize("main", ["", "server: http://main"])
def test_a_cameras_own_server_does_not_get_the_commands_token(tmp_path, main):
    (path := tmp_path / "cameras.yaml").write_text(f"""
        {main}
        model: m
        cameras:
          plain: 0
          same: {{source: 1, server: "http://main/"}}
          other: {{source: 2, server: "http://other"}}
          own: {{source: 3, server: {{url: "http://other", token: own}}}}
    """)
    url = "http://unused" if main else "http://main"
    given = ServerSettings(url=url, token="secret", token_file=str(path))
    servers = [camera.feed.server for camera in read_config(path, given).cameras.values()]
    assert [server.token for server in servers] == ["secret", "secret", "", "own"]
    assert [bool(server.token_file) for server in servers] == [True, True, False, False]
