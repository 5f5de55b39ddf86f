import gc
import importlib
import os
import sys

# The tests start Python hundreds of times, and it would compile Framelane anew each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Some tests import the runtimes before Framelane has had the chance to turn their reporting off.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None
# The test processes share the cores, so they take the command's settings for idle threads.
importlib.import_module("framelane.scripts")
# Most tests make few cycles, and the libraries that they import make very many objects.
gc.set_threshold(20_000)

import pytest  # noqa: E402

from framelane.common.imports import lasting_imports  # noqa: E402
from framelane.media.threads import cores  # noqa: E402
from support.archive_cache import add_archives  # noqa: E402
from support.server import Server, framelane  # noqa: E402

# The folders whose tests pack archives or start servers of their own.
_HEAVY = ("commands", "compatibility", "packing", "page", "search", "server", "tuning")


def small_models(store):
    from support.models import SETTINGS, pack_small, untried

    packed = framelane("pack", "timm/resnet18.a1_in1k", "--name", "resnet18", "--store", store)
    assert packed.returncode == 0, packed.stderr
    with untried():
        for name in SETTINGS:
            pack_small(name, store)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """ResNet-18 and the small models."""
    from support import models

    return add_archives(tmp_path_factory.mktemp("store"), small_models, models.__file__)


@pytest.fixture(scope="session")
def server(store, tmp_path_factory):
    with Server(store, tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a camera or a server."""
    return cores() + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with lasting_imports():
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the heavy tests, and keep those that share a server in one process.

    The tests of `server` would outlast all the rest, so those of the pages and of `watch`, which
    mostly wait, may go to another process with a server of its own.
    """
    groups = {}
    for item in items:
        if "store" in item.fixturenames or item.path.parent.name in _HEAVY:
            item.add_marker("heavy")
        for shared in {"server", "engine", "live"}.intersection(item.fixturenames):
            if shared == "server" and item.path.parent.name in ("page", "watch"):
                shared = "server-for-sites"
            groups[item.path] = max(shared, groups.get(item.path, ""))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(groups.get(item.path, item.path.stem)))
