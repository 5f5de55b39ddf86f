"""What the commands show to a person."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from framelane.common.console import say_table
from framelane.evaluation import report
from support.pictures import encode, plain
from support.server import FRAMELANE, framelane

CODES, SPELLED = "\x1b]0;x\x07\x9b2J", r"\x1b]0;x\x07\x9b2J"


def test_escape_codes_in_a_label_are_spelled_out(store, tmp_path):
    with (
        zipfile.ZipFile(store / "colours.mar") as old,
        zipfile.ZipFile(tmp_path / "odd.mar", "w") as new,
    ):
        for name in old.namelist():
            data = old.read(name)
            is_config = name == "framelane.yaml"
            new.writestr(
                name, data.replace(b"green", json.dumps(CODES).encode()) if is_config else data
            )
    (tmp_path / "a.jpg").write_bytes(encode(plain(1)))
    shown = framelane("predict", tmp_path / "odd.mar", tmp_path / "a.jpg", "--local")
    assert shown.stdout.split()[-1] == SPELLED, shown.stderr


def test_escape_codes_in_a_file_name_are_spelled_out(capsys):
    assert framelane("probe", CODES).stderr == f"error: {SPELLED}: No such file or directory\n"
    record = {"sample": CODES, "label": CODES, "error": {"message": CODES}}
    paths = {"results": CODES, "confusion": None}
    report.print_summary(report.summarise([record]) | paths)
    assert capsys.readouterr().out.count(SPELLED) == 4


def test_a_piped_table_keeps_a_long_path_on_one_line(capsys):
    say_table(("score", "video"), [("0.5", path := "folder/" * 30)], texts=["video"])
    assert capsys.readouterr().out.splitlines()[1].split() == ["0.5", path]


def test_a_full_standard_output_is_named(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encode(plain(1)))
    with open("/dev/full", "w") as full:
        words = [FRAMELANE, "probe", tmp_path / "a.jpg"]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.stderr == "error: standard output: No space left on device\n"
    assert done.returncode == 1


def test_help_says_what_each_option_takes():
    words = " ".join(framelane("predict", "--help").stdout.split())
    for flag in ("--fps <float>", "--top-k <int>", "--times <float,...>"):
        assert flag in words


BASE_INSTALL_ON_WINDOWS = """
import signal, sys
extra = "aiohttp javaproperties onnx onnxruntime psutil timm torch transformers ts uvloop"
sys.modules.update(dict.fromkeys([*extra.split(), "fcntl", "resource"]))
del signal.SIGHUP
from framelane.scripts.cli import main
main()
"""


def test_the_command_line_needs_no_server_extra_and_no_unix_module():
    words = [sys.executable, "-c", BASE_INSTALL_ON_WINDOWS, "doctor"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "serving needs the server extra" in done.stdout


def test_the_version_is_the_latest_in_the_changelog():
    name, version = framelane("--version").stdout.split()
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    assert (name, version) == ("framelane", re.search(r"^## (.*)", changelog, re.MULTILINE)[1])
