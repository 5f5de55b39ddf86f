"""The flags of serve and watch, from the environment."""

import json
import re

import pytest
import requests
import typer
from typer.testing import CliRunner

from framelane.common.errors import UserError
from framelane.scripts.cli import app
from support.cameras import unused_port
from support.watching import Run

COMMANDS = typer.main.get_command(app).commands
CAMERAS = "model: m\ncameras:\n  door: rtsp://127.0.0.1:{port}/live\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cameras.yaml").write_text(CAMERAS.format(port=unused_port()))


def run(*words, **variables):
    variables = {f"FRAMELANE_{name.upper()}": value for name, value in variables.items()}
    return CliRunner().invoke(
        app, words, env=variables | {"COLUMNS": "300"}, catch_exceptions=False
    )


@pytest.mark.parametrize("command", ["serve", "watch"])
def test_help_names_a_variable_for_each_flag_and_shows_no_value(command):
    shown = run(command, "--help", token="hunter2", url="http://a:hunter2@b").output
    flags = [each.opts[0] for each in COMMANDS[command].params if each.opts[0].startswith("--")]
    assert len(flags) > 12
    expected = {f"FRAMELANE_{flag[2:].upper().replace('-', '_')}" for flag in flags}
    assert set(re.findall(r"FRAMELANE_\w+", shown)) == expected
    assert "hunter2" not in shown


@pytest.mark.parametrize(
    ("name", "text", "words", "value"),
    [
        ("port", "9000", [], 9000),
        ("port", "9000", ["--port", "9010"], 9010),
        ("port", "nonsense", ["--port", "9010"], 9010),
        ("port", "", [], 8080),
        ("port", " ", [], 8080),
        ("port", "tcp://10.0.0.7:8080", [], 8080),
        ("host", "0.0.0.0\r", [], "0.0.0.0"),
        ("auth", "false", [], False),
        ("auth", "", [], None),
        ("auth", "0", ["--auth"], True),
        ("direct", "1", [], True),
        ("direct", "no", [], False),
        ("allow_host", "a.test,b.test, c.test d.test", [], [f"{n}.test" for n in "abcd"]),
        ("allow_host", "a.test", ["--allow-host", "b.test"], ["b.test"]),
    ],
)
def test_a_variable_is_read_as_people_write_it_and_a_flag_wins(
    monkeypatch, name, text, words, value
):
    monkeypatch.setenv(f"FRAMELANE_{name.upper()}", text)
    found = COMMANDS["serve"].make_context("serve", [*words]).params[name]
    assert ([*found] if isinstance(found, tuple) else found) == value


@pytest.mark.parametrize(
    ("name", "text"), [("workers", "many"), ("auth", "maybe"), ("engine", "x"), ("tls_key", "none")]
)
def test_a_value_of_the_wrong_kind_names_its_variable(name, text):
    done = run("serve", **{name: text})
    assert (done.exit_code, f"FRAMELANE_{name.upper()}" in done.output) == (2, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("allow_origin", "app.test"),
        ("max_workers", "3"),
        ("store", "empty"),
        ("host", "127.0.0.1:8080"),
    ],
)
def test_so_does_one_that_the_command_refuses(name, text):
    with pytest.raises(UserError, match=rf"\(the environment sets FRAMELANE_{name.upper()}\)$"):
        run("serve", workers="7", **{name: text})


def test_a_flag_wins_over_a_variable_that_says_the_opposite(tmp_path):
    for words, variables in (
        (["--no-auth"], {"tokens": "tokens.json"}),
        (["--tokens", "tokens.json"], {"auth": "false"}),
    ):
        with pytest.raises(UserError, match="holds no model"):
            run("serve", *words, **variables)
    with pytest.raises(UserError, match=r"keep one.*FRAMELANE_AUTH, FRAMELANE_TOKENS"):
        run("serve", auth="false", tokens="tokens.json")


def test_a_servers_variables_do_not_stop_a_watch_that_has_no_page():
    assert "door: model m" in run("watch", "cameras.yaml", check="1", host="0.0.0.0").output
    with pytest.raises(UserError, match="need a port"):
        run("watch", "cameras.yaml", "--check", "--host", "0.0.0.0")


def test_watch_and_token_agree_on_their_variables(tmp_path):
    token = run("token", "add", "phone", tokens="site.json").stdout.strip()
    assert "phone" in json.loads((tmp_path / "site.json").read_text())["tokens"]
    variables = {"FRAMELANE_PORT": "0", "FRAMELANE_TOKENS": "site.json"}
    variables["FRAMELANE_URL"] = f"http://127.0.0.1:{unused_port()}"
    with Run(tmp_path, (tmp_path / "cameras.yaml").read_text(), **variables) as watch:
        for given, status in (("", 400), (token, 200)):
            headers = {"Authorization": f"Bearer {given}"}
            assert requests.get(f"{watch.url}/events", headers=headers).status_code == status
