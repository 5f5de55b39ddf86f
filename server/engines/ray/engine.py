"""Serving a store on Ray Serve, which does the scheduling, balancing and scaling."""

from __future__ import annotations

import json
import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

from ....common.errors import UserError
from ....common.folders import owned_by
from ....common.janitor import LAST_SCRIPT
from ....media.threads import cores
from ....web.addresses import is_loopback
from ....web.keys import Keys
from ....wire import Limits
from ...setup import Setup, private_folder
from .. import lifecycle
from . import local
from .metrics import read_metrics

# A little above the handler's own limit, as in config.properties.
_REQUEST_BYTES = Limits().request_bytes + 2**20
# A shared cluster would go on running the applications of a server that was killed.
_TIDY = """\
import os
os.environ.update({variables!r})
import ray
from ray import serve
ray.init({address!r}, logging_level="ERROR")
for name in serve.status().applications:
    if name.startswith({prefix!r}):
        serve.delete(name)
"""


def run(setup: Setup, stop: threading.Event, address: str | None, most_workers: int | None) -> None:
    """Serve until `stop` is set, on the cluster at `address` or else on a Ray of its own."""
    if not find_spec("ray"):
        raise UserError("""--engine ray needs the ray extra; run pip install ".[ray]" """)
    with private_folder() as folder, _connected(address, folder) as metrics_port:
        # These import Ray, which reads its environment as it is imported.
        from ray import serve

        from .caller import RayCaller
        from .loader import LOGS, RayLoader

        logging.getLogger("ray.serve").setLevel(logging.ERROR)
        threads = 1 if address else max(1, cores() // setup.workers)
        loader, keys = RayLoader(setup.workers, most_workers, threads, stop), Keys()
        expires = datetime.now(UTC) + timedelta(setup.token_days)
        key = {"key": secrets.token_urlsafe(24), "expiration time": expires.isoformat()}
        key_text = json.dumps({"inference": key}).encode()
        keys.read(key_text)
        running = lifecycle.RunningEngine(
            loader=loader,
            answerer=RayCaller(loader),
            request_bytes=_REQUEST_BYTES,
            keys=keys,
            publish_keys=lambda key_file: key_file.write(key_text, private=True),
            metrics=None if address else lambda _: read_metrics(metrics_port, folder),
        )
        if address:
            variables = {k: v for k, v in os.environ.items() if k in local.QUIET | local.LOOPBACK}
            script = _TIDY.format(variables=variables, address=address, prefix=loader.prefix)
            (folder / LAST_SCRIPT).write_text(script)
        try:
            serve.start("Disabled", logging_config=LOGS)  # the gateway is the only way in
            lifecycle.serve(setup, stop, running)
        finally:
            loader.close(is_shared=bool(address))
            if address:  # the cluster may serve other applications
                (folder / LAST_SCRIPT).unlink()
                if not serve.status().applications:
                    serve.shutdown()


@contextmanager
def _connected(address: str | None, folder: Path) -> Iterator[int]:
    """Join the cluster, or else start a Ray in `folder` with its metrics on the port given."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        metrics_port = spare.getsockname()[1]
    os.environ.update(local.QUIET)
    if address is None:
        os.environ.update(local.head_environment(folder) | owned_by(folder))
    elif is_loopback(address.rpartition(":")[0]):
        os.environ.update(local.LOOPBACK)
    import ray

    own = {
        "num_cpus": cores(),
        "include_dashboard": False,
        "_temp_dir": str(folder),
        "_metrics_export_port": metrics_port,
    }
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address or "local", logging_level=logging.ERROR, **({} if address else own))
    except ConnectionError:
        raise UserError(f"no Ray cluster answers at {address}; check --ray-address") from None
    signal.signal(signal.SIGTERM, handler)  # Ray replaces it
    try:
        yield metrics_port
    finally:
        ray.shutdown()
