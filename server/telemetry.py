"""Keeping the libraries in a worker from reporting their use to their makers.

An archive may import them before any of Framelane's code runs, so the server sees to it before a
worker loads one.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

# ONNX Runtime reads this as it is imported.
_QUIET = {"ORT_DISABLE_TELEMETRY": "1"}


def silence_here() -> None:
    """For a worker that starts in Framelane's code, which may be on another machine."""
    os.environ.update(_QUIET)
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]


def quiet_environment(folder: Path) -> dict[str, str]:
    """The variables for TorchServe's workers. `folder` is the server's private folder.

    TorchServe's base handler imports OpenVINO wherever that is installed. OpenVINO has no switch,
    but it sends nothing if its telemetry package cannot be imported.
    """
    stubs = folder / "quiet"
    stubs.mkdir()
    (stubs / "openvino_telemetry.py").write_text('raise ImportError("telemetry is off")\n')
    paths = filter(None, [str(stubs), os.environ.get("PYTHONPATH")])
    return _QUIET | {"PYTHONPATH": os.pathsep.join(paths)}
