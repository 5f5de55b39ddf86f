import os
import sys
from pathlib import Path

import pytest

from support.server import Server, framelane

# Some tests import the runtimes before Framelane has had the chance to turn their reporting off.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """ResNet-18 and the small models. FRAMELANE_TEST_STORE keeps them from one run to the next."""
    from support.models import SETTINGS, pack_small

    folder = Path(os.environ.get("FRAMELANE_TEST_STORE") or tmp_path_factory.mktemp("store"))
    if not (folder / "resnet18.mar").exists():
        packed = framelane("pack", "timm/resnet18.a1_in1k", "--name", "resnet18", "--store", folder)
        assert packed.returncode == 0, packed.stderr
    for name in SETTINGS:
        if not (folder / f"{name}.mar").exists():
            pack_small(name, folder)
    return folder


@pytest.fixture(scope="session")
def server(store, tmp_path_factory):
    with Server(store, tmp_path_factory.mktemp("server")) as running:
        yield running
