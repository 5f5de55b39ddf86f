"""The environment for a Ray that stays on this machine."""

from __future__ import annotations

import importlib
import os
import site
from pathlib import Path
from typing import Any

# Ray reads these when it is imported.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Or a thread that calls Ray after its shutdown would start another, with Ray's own defaults.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_DEDUP_LOGS": "0",
    "RAY_COLOR_PREFIX": "0",
    "PYTHONWARNINGS": "ignore::DeprecationWarning",
}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, on Linux too


# By default the controller goes through every deployment, and the log monitor lists every log, ten
# times a second, which keeps a tenth of a core busy beside the models.
_CALM = {"RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.3", "RAY_LOG_MONITOR_MANY_FILES_THRESHOLD": "0"}


def head_environment(folder: Path) -> dict[str, str]:
    """For the processes of a head node.

    Even with reporting off, a head asks three clouds' metadata services where it is, unless its
    home holds a cluster config. So it gets a home with an empty one.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    homes = {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}
    # Ray's processes rename themselves, which would otherwise hide their variables from psutil.
    return QUIET | LOOPBACK | _CALM | homes | {"SPT_NOENV": "1"}


def keep_replica_to_loopback() -> None:
    """Call this in a replica's constructor.

    Each replica opens a gRPC port for other replicas on every interface, whatever address its
    node has, and Ray has no setting for it.
    """
    if not LOOPBACK.items() <= os.environ.items():
        return
    replica: Any = importlib.import_module("ray.serve._private.replica")
    if add_port := getattr(replica, "add_port_to_grpc_server", None):
        replica.add_port_to_grpc_server = lambda server, _: add_port(server, "127.0.0.1:0")
