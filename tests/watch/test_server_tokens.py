"""The command's token goes to the main server alone."""

import pytest

from framelane.watch.config import ServerAddress, read_config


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
    given = ServerAddress("http://unused" if main else "http://main", "secret", str(path))
    servers = [camera.feed.server for camera in read_config(path, given).cameras.values()]
    assert [server.token for server in servers] == ["secret", "secret", None, "own"]
    assert [bool(server.token_file) for server in servers] == [True, True, False, False]
