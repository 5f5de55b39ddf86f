"""framelane token, and the flags of serve that go with it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from framelane.common.errors import UserError
from framelane.scripts.cli import app
from framelane.web.tokens import NamedTokens, editing_tokens, new_token, read_tokens


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False).stdout


def test_a_token_is_printed_alone_and_only_its_hash_is_kept(run, tmp_path):
    [token] = run("token", "add", "Tür 1").splitlines()
    run("token", "add", "yard")
    [file] = tmp_path.iterdir()
    assert (file.name, file.stat().st_mode & 0o077) == ("tokens.json", 0)
    assert token not in file.read_text() + run("token", "list")
    assert NamedTokens(file).name_of(token) == "Tür 1"
    with pytest.raises(UserError, match="has a token named yard"):
        run("token", "add", "yard")
    with pytest.raises(UserError, match="did you mean yard"):
        run("token", "remove", "yrad")
    run("token", "remove", "Tür 1")
    assert [line.split()[0] for line in run("token", "list").splitlines()] == ["yard"]


@pytest.mark.parametrize(
    "text", ['{"inference": {"key": "k"}}', "[]", "notes", '{"version": 2, "tokens": {}}']
)
def test_a_file_of_another_kind_is_never_written_over(run, tmp_path, text):
    (tmp_path / "other").write_text(text)
    with pytest.raises(UserError, match="other "):
        run("token", "add", "yard", "--tokens", "other")
    assert (tmp_path / "other").read_text() == text


def test_tokens_that_are_added_at_once_are_all_kept(tmp_path):
    def add(number):
        with editing_tokens(tmp_path / "tokens.json") as entries:
            entries[str(number)] = new_token()[1]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(24)))
    assert len(read_tokens(tmp_path / "tokens.json")) == 24


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--direct --tokens t.json", "need the gateway"),
        ("--allow-host https://a.test/", "must look like video.example.com"),
        ("--direct --engine ray", "for TorchServe"),
        ("--tokens t.json --no-auth", "keep one"),
        ("--allow-origin localhost:3000", "must look like"),
    ],
)
def test_flags_that_cannot_hold_together_are_refused(run, flags, says):
    with pytest.raises(UserError, match=says):
        run("serve", *flags.split())
