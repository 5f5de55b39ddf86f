"""Nothing that Framelane imports contacts an outside host."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from framelane.handlers.unpacking import unpack
from framelane.packing.build_folder import build_folder
from support.source import PACKAGES

# These raise the events that a connection would, and make none.
PRETEND = """
import subprocess, sys, threading
event = ("socket.connect", None, ("192.0.2.1", 443))
threading.Thread(target=sys.audit, args=event).start()
subprocess.run([sys.executable, "-c", "import sys; sys.audit('socket.getaddrinfo', 'a.invalid')"])
sys.audit("socket.connect", None, ("127.0.0.1", 80))
for package in ("onnxruntime", "openvino"):
    threading.Thread(target=sys.audit, args=("import", package)).start()
"""

USE_EVERYTHING = """
import importlib, pkgutil, sys
from pathlib import Path
from framelane.handlers import Handler  # first, as in a worker
import framelane, torch

assert "openvino" not in sys.modules

for module in pkgutil.walk_packages(framelane.__path__, "framelane."):
    if module.name.split(".")[1] in sys.argv[2:]:
        importlib.import_module(module.name)

from framelane.handlers.runtimes import RUNTIMES

folder, batch = Path(sys.argv[1]), torch.rand(2, 3, 32, 32)
torch.jit.trace(torch.nn.Flatten(), batch).save(str(folder / "model.pt"))
for kind in RUNTIMES:
    for precision in kind.precisions:
        if not kind.lacks(kind.features_for(precision)):
            if precision == "int8":
                kind.calibrate(folder, [batch])
            kind.open(folder, 1, precision)(batch)
            print(kind.__name__, precision)
"""


@pytest.fixture
def guarded(tmp_path):
    """Runs Python with the guard, and with nothing set that would make a library keep quiet."""

    def run(*arguments):
        log = tmp_path / "refused.log"
        log.write_text("")
        kept = {k: v for k, v in os.environ.items() if k in ("PATH", "LD_LIBRARY_PATH", "TMPDIR")}
        paths = [str(Path(__file__).with_name("guard")), os.environ.get("PYTHONPATH")]
        environment = kept | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
        environment |= {"REFUSED_LOG": str(log), "HOME": str(tmp_path)}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=600
        )
        return done, log.read_text().splitlines()

    return run


def test_the_guard_sees_threads_child_processes_and_imports(guarded):
    _, refused = guarded("-c", PRETEND)
    assert sorted(refused) == [
        "import onnxruntime",
        "import openvino",
        "socket.connect 192.0.2.1",
        "socket.getaddrinfo a.invalid",
    ]


def test_no_module_and_no_runtime_contacts_an_outside_host(guarded, store, network):
    unpack(store / "colours.mar", network, "model.pt2")
    done, refused = guarded("-c", USE_EVERYTHING, network, *PACKAGES)
    assert refused == []
    assert done.returncode == 0, done.stderr
    ran = {"TorchRuntime fp32", "ScriptRuntime fp32", "OnnxRuntime fp32", "OpenVinoRuntime int8"}
    assert ran <= set(done.stdout.splitlines())


def test_an_archive_switches_reporting_off_before_it_imports_its_runtime(guarded):
    with build_folder() as build:
        needs = {"onnxruntime": "onnxruntime", "openvino": "openvino"}
        build.write_entry([], "", needs=needs)
        done, refused = guarded(build.content / "handler.py")
    assert (done.returncode, refused) == (0, [])
