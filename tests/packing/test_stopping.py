"""A command that is stopped leaves no unpacked model behind."""

import os
import signal
import subprocess
import sys
import time

import pytest

from support.detectors import STAND_INS
from support.server import FRAMELANE

# The folder that `pack` and `tune` build in, and the one that `--local` unpacks into. A signal
# comes while a child process is at work, and that child writes to the folder again.
COMMAND = """
import sys, time
from pathlib import Path
from framelane.handlers.unpacking import unpacked
from framelane.scripts import cli
from framelane.packing import build_folder as building

CHILD = '''
import os, sys, time
here, parent = os.getcwd(), os.getppid()
open(sys.argv[1], "w").close()
while os.getppid() == parent:
    time.sleep(0.01)
time.sleep(0.1)
os.makedirs(here + "/unpacked")
'''

def work():
    with unpacked(Path(sys.argv[1])), building.build_folder() as build:
        building._TRIAL = build.folder / "child.py"
        building._TRIAL.write_text(CHILD)
        build.try_out(sys.argv[2])

cli.app = work
cli.main()
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(command, temporary):
    temporary.mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}
    # A test run in the background would hand on its own deafness to some of the signals.
    return subprocess.Popen(
        ["env", "--default-signal", *command], env=environment, stderr=subprocess.PIPE
    )


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_temporary_folders_go_however_a_command_is_stopped(tmp_path, name):
    archive, started, temporary = tmp_path / "own.mar", tmp_path / "started", tmp_path / "tmp"
    archive.write_bytes(b"PK\5\6" + bytes(18))
    with start([sys.executable, "-c", COMMAND, archive, started], temporary) as process:
        wait_for(started.exists)
        assert len(list(temporary.iterdir())) == 2
        process.send_signal(getattr(signal, name))
        process.wait()
        if name == "SIGKILL":
            process.stderr.read()  # it closes when the last process that cleans up has ended
        assert not list(temporary.iterdir())


def test_a_pack_that_is_stopped_in_its_test_run_leaves_nothing(tmp_path):
    source, temporary = STAND_INS["raw"].save(tmp_path / "own.onnx"), tmp_path / "tmp"
    with start([FRAMELANE, "pack", source, "--store", tmp_path / "store"], temporary) as process:
        wait_for(lambda: any(temporary.glob("framelane-*/*/unpacked")))
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not [*temporary.glob("framelane-*"), *(tmp_path / "store").iterdir()]
