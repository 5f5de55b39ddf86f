"""Serving a store on Ray Serve, which does the scheduling, balancing and scaling."""

from __future__ import annotations

import json
import logging
import math
import os
import secrets
import signal
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ....handlers.unpacking import read_serving_file
from ....media.threads import cores
from ...common import UserError
from ...packing.spec import parents_first
from ..setup import Setup, is_loopback, private_folder
from . import local
from .metrics import relayed_metrics

APPLICATION = "framelane"
_QUEUE = 100  # requests for each model, as in TorchServe


@dataclass(frozen=True, slots=True)
class Deployment:
    """A model or a workflow's node."""

    archive: Path
    function: str | None = None
    batch: int = 1


def run(setup: Setup, stop: threading.Event, address: str | None, most_workers: int | None) -> None:
    """Serve until `stop` is set, on the cluster at `address` or else on a Ray of its own."""
    if not find_spec("ray") or not find_spec("python_multipart"):
        raise UserError("""--engine ray needs the ray extra; run pip install ".[ray]" """)
    units, graphs = _units(setup)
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
        from ray import serve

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
        logging.getLogger("ray.serve").setLevel(logging.ERROR)
        try:
            threads = 1 if address else max(1, cores() // setup.workers)
            token = _new_token(setup)
            application = _application(setup, units, graphs, threads, most_workers, token)
            if _deploy(setup, stop, application):
                _write_token(setup, token)
                print(setup.ready_line, flush=True)
            stop.wait()
        finally:
            if address:  # the cluster may serve other applications
                serve.delete(APPLICATION)
                if not serve.status().applications:
                    serve.shutdown()
            ray.shutdown()


def _deploy(setup: Setup, stop: threading.Event, application: Any) -> bool:
    """Start the application and wait until it runs. False if stopped first."""
    from ray import serve

    http: dict[str, Any] = {"host": setup.host, "port": setup.port, "keep_alive_timeout_s": 600}
    if setup.tls:
        http |= {"ssl_certfile": str(setup.tls[0]), "ssl_keyfile": str(setup.tls[1])}
    logs = {"enable_access_log": False, "log_level": "ERROR"}
    serve.start("HeadOnly", http, logging_config=logs)
    target = serve.RunTarget(application, APPLICATION, logging_config=logs)
    serve.run_many(
        [target], wait_for_ingress_deployment_creation=False, wait_for_applications_running=False
    )
    while not stop.wait(0.3):
        status = serve.status().applications[APPLICATION]
        if status.status == "RUNNING":
            return True
        if status.status == "DEPLOY_FAILED":
            failed = {
                n: d.message for n, d in status.deployments.items() if d.status == "DEPLOY_FAILED"
            }
            name, message = next(iter(failed.items()), ("a model", status.message))
            raise UserError(f"{name} failed to load: {message.strip().splitlines()[-1]}")
    return False


def _application(
    setup: Setup,
    units: dict[str, Deployment],
    graphs: dict[str, Any],
    threads: int,
    most: int | None,
    token: tuple[str, float] | None,
) -> Any:
    import ray
    from ray import serve

    from ..gateway.app import Gateway
    from .replica import Replica

    resources = ray.cluster_resources()
    full = max(setup.workers, int(resources.get("CPU", 1)) // threads)

    def share(resource: str) -> float:
        """Models share the machines, as on TorchServe: all fit, each with a replica a core."""
        return min(1, math.floor(1000 * resources.get(resource, 0) / (len(units) * full)) / 1000)

    stored = {
        path: ray.put(path.read_bytes()) for path in {unit.archive for unit in units.values()}
    }
    replicas = {
        name: serve.deployment(
            Replica,
            name=name,
            max_ongoing_requests=2 * unit.batch,
            max_queued_requests=_QUEUE,
            health_check_period_s=2,
            graceful_shutdown_wait_loop_s=0.2,
            ray_actor_options={"num_cpus": share("CPU"), "num_gpus": share("GPU")},
            autoscaling_config={
                "min_replicas": setup.workers,
                "max_replicas": max(most or full, setup.workers),
                "target_ongoing_requests": 2,
            },
        ).bind(name, [stored[unit.archive]], unit.function, threads, unit.batch)
        for name, unit in units.items()
    }
    # Beside the proxy, so that losing any other node loses no connection.
    on_head = {"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}}
    gateway = serve.deployment(
        Gateway,
        max_ongoing_requests=1000,
        graceful_shutdown_wait_loop_s=0.2,
        ray_actor_options=on_head,
    )
    return gateway.bind(replicas, graphs, token)


def _new_token(setup: Setup) -> tuple[str, float] | None:
    if setup.key_file is None:
        return None
    key, expires = secrets.token_urlsafe(24), datetime.now(UTC) + timedelta(setup.token_days)
    return key, expires.timestamp()


def _write_token(setup: Setup, token: tuple[str, float] | None) -> None:
    if setup.key_file and token:
        key, expires = token[0], datetime.fromtimestamp(token[1], UTC)
        fields = {"inference": {"key": key, "expiration time": expires.isoformat()}}
        setup.key_file.write(json.dumps(fields).encode(), private=True)


def _units(setup: Setup) -> tuple[dict[str, Deployment], dict[str, dict[str, list[str]]]]:
    units = {path.stem: Deployment(path, batch=_batch_size(path)) for path in setup.models}
    graphs = {}
    for path in setup.workflows:
        spec = read_serving_file(path)
        graphs[path.stem] = graph = parents_first(spec["dag"])
        for node in graph:
            model = (spec.get("models") or {}).get(node)
            archive = setup.store / model["url"] if model else path
            if archive.parent != setup.store or not archive.is_file():
                message = (
                    f"the workflow {path.stem} needs {archive.name}, which is not in the store"
                )
                raise UserError(f"{message}; pack the workflow again")
            units[f"{path.stem}__{node}"] = (
                Deployment(archive, batch=_batch_size(archive)) if model else Deployment(path, node)
            )
    return units, graphs


def _batch_size(archive: Path) -> int:
    return int(read_serving_file(archive).get("batchSize", 1))
