"""Serving a store on Ray Serve, which does the scheduling, balancing and scaling."""

from __future__ import annotations

import json
import logging
import os
import secrets
import signal
import threading
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec

from ....media.threads import cores
from ....wire import Limits
from ...common import UserError
from ..gateway.uploads import Room
from ..keys import Keys
from ..running import RunningEngine, serve_behind_gateway
from ..setup import Setup, is_loopback, private_folder
from . import local
from .metrics import relayed_metrics

# A little above the handler's own limit, as in config.properties.
_REQUEST_BYTES = Limits().request_bytes + 2**20


def run(setup: Setup, stop: threading.Event, address: str | None, most_workers: int | None) -> None:
    """Serve until `stop` is set, on the cluster at `address` or else on a Ray of its own."""
    if not find_spec("ray") or not find_spec("python_multipart"):
        raise UserError("""--engine ray needs the ray extra; run pip install ".[ray]" """)
    with (
        private_folder() as folder,
        nullcontext() if address else relayed_metrics(setup.port + 2, folder) as metrics_port,
    ):
        os.environ.update(local.QUIET)
        if address is None:
            os.environ.update(local.head_environment(folder))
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
            _serve(setup, stop, most_workers, is_shared=address is not None)
        finally:
            ray.shutdown()


def _serve(setup: Setup, stop: threading.Event, most_workers: int | None, is_shared: bool) -> None:
    # These import Ray, which reads its environment as it is imported.
    from ray import serve

    from .calling import RayCaller
    from .loading import LOGS, RayLoader

    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    threads = 1 if is_shared else max(1, cores() // setup.workers)
    loader, keys = RayLoader(setup.workers, most_workers, threads, stop), Keys()
    expires = datetime.now(UTC) + timedelta(setup.token_days)
    key = {"key": secrets.token_urlsafe(24), "expiration time": expires.isoformat()}
    key_text = json.dumps({"inference": key}).encode()
    keys.read(key_text)

    def publish_keys() -> None:
        if setup.key_file:
            setup.key_file.write(key_text, private=True)

    try:
        serve.start("Disabled", logging_config=LOGS)  # the gateway is the only way in
        if loaded := loader.load_all(setup.builds):
            serve_behind_gateway(
                setup,
                stop,
                RunningEngine(
                    loaded=loaded,
                    loader=loader,
                    answerer=RayCaller(loader.handles),
                    room=Room.within(setup.memory_bytes(_REQUEST_BYTES), _REQUEST_BYTES),
                    keys=keys,
                    publish_keys=publish_keys,
                ),
            )
    finally:
        if is_shared:  # the cluster may serve other applications
            loader.unload_all()
            if not serve.status().applications:
                serve.shutdown()
