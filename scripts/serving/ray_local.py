"""The environment for a Ray that stays on this machine."""

from __future__ import annotations

import site
from pathlib import Path

# Ray reads these when it is imported.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DEDUP_LOGS": "0",
    "RAY_SERVE_LOG_TO_STDERR": "0",
    "PYTHONWARNINGS": "ignore::DeprecationWarning",
}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, on Linux too


def head_environment(folder: Path) -> dict[str, str]:
    """For the processes of a head node.

    Even with reporting off, a head asks three clouds' metadata services where it is, unless its
    home holds a cluster config. So it gets a home with an empty one.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return QUIET | LOOPBACK | {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}
