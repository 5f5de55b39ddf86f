"""framelane serve."""

from __future__ import annotations

import signal
import threading
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ...common.console import note, safe_printing
from ...common.errors import UserError
from ...common.imports import need_server_extra
from ...web.addresses import asks_token, check_allowed, check_own_address, checked_tls
from ...web.keys import plan_key_file
from ...web.tokens import DEFAULT_TOKENS, NamedTokens
from ..flags import DEFAULT_STORE, Store, existing_file


class EngineName(StrEnum):
    TORCHSERVE = "torchserve"
    RAY = "ray"


def serve(
    store: Store = DEFAULT_STORE,
    port: Annotated[int, typer.Option(min=1, max=65531, help="The first of five ports")] = 8080,
    workers: Annotated[int | None, typer.Option(min=1, help="Workers for each model")] = None,
    engine: Annotated[
        EngineName, typer.Option(help="What runs the models")
    ] = EngineName.TORCHSERVE,
    host: Annotated[str, typer.Option(help="Where the inference port listens")] = "127.0.0.1",
    auth: Annotated[
        bool | None, typer.Option(help="Ask for a token. On by default beyond loopback")
    ] = None,
    key_file: Annotated[Path, typer.Option(help="Where tokens are written")] = Path(
        "key_file.json"
    ),
    token_days: Annotated[float, typer.Option(min=0, help="How long a token lasts")] = 365,
    tls_cert: Annotated[Path | None, existing_file("A PEM certificate, for HTTPS")] = None,
    tls_key: Annotated[Path | None, existing_file("The certificate's RSA key")] = None,
    memory: Annotated[
        float | None, typer.Option(min=1, help="GiB for requests that wait; about 3 by default")
    ] = None,
    ts_config: Annotated[Path | None, existing_file("More TorchServe properties")] = None,
    ray_address: Annotated[str | None, typer.Option(help="A Ray cluster to join")] = None,
    max_workers: Annotated[
        int | None, typer.Option(min=1, help="How far Ray may scale each model out")
    ] = None,
    tokens: Annotated[
        Path | None,
        typer.Option(
            help="The file of named tokens. Giving it turns auth on",
            dir_okay=False,
            show_default=str(DEFAULT_TOKENS),
        ),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Let this site's pages call. May be repeated"),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Answer to this name with no token. May be repeated"),
    ] = None,
    direct: Annotated[
        bool, typer.Option("--direct", help="Leave the gateway out, and let TorchServe listen")
    ] = False,
) -> None:
    """Serve every archive in the store, and follow its changes, until Ctrl-C."""
    need_server_extra("serve")
    from ...server.engines.torchserve.jvm import has_unix_sockets
    from ...server.setup import Setup, busy_port, default_workers, find_builds

    if engine == EngineName.RAY and (ts_config or direct):
        raise UserError("--ts-config and --direct are for TorchServe; leave them out with Ray")
    if engine != EngineName.RAY and not direct and not has_unix_sockets():
        note("TorchServe has no Unix sockets on this machine, so it is served as with --direct")
        direct = True
    if direct and (tokens or allow_origin or allow_host):
        flags = "--tokens, --allow-origin and --allow-host"
        raise UserError(f"{flags} need the gateway, which --direct leaves out")
    check_own_address(host)
    has_auth = asks_token(host, auth, tokens)
    check_allowed(allow_origin or (), allow_host or ())
    if engine != EngineName.RAY and (ray_address or max_workers):
        raise UserError("--ray-address and --max-workers are for Ray; add --engine ray")
    tls = checked_tls(tls_cert, tls_key)
    builds = find_builds(store.absolute())
    if busy := busy_port(host, port):
        raise UserError(
            f"port {busy} on {host} is not free, and serve takes five; try --port {port + 10}"
        )
    named = NamedTokens((tokens or DEFAULT_TOKENS).absolute()) if has_auth and not direct else None
    if named and named.path.resolve() == key_file.resolve():
        raise UserError(f"--tokens and --key-file are both {key_file}; give each its own file")
    read = [*(build.path for build in builds), *filter(None, (tls_cert, tls_key, ts_config))]
    setup = Setup(
        store=store.absolute(),
        host=host,
        port=port,
        workers=workers or default_workers(),
        builds=builds,
        key_file=plan_key_file(key_file.absolute(), read) if has_auth else None,
        tokens=named,
        origins=allow_origin or [],
        hosts=allow_host or [],
        direct=direct,
        token_days=token_days,
        tls=tls,
        memory=memory,
    )
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    note(f"Starting with {setup.workers} workers for each model")
    if setup.key_file:
        other = f", or a named token of {named.path}" if named else ""
        note(f"Requests need the inference key in {setup.key_file.path}{other}")
    elif auth is None and DEFAULT_TOKENS.exists():
        note(f"No token is asked for on loopback; add --auth to use those in {DEFAULT_TOKENS}")
    from ...server.engines.ray import engine as ray_engine
    from ...server.engines.torchserve import engine as torchserve

    if engine == EngineName.RAY:
        with safe_printing():  # Ray prints its replicas' logs
            ray_engine.run(setup, stop, ray_address, max_workers)
    else:
        torchserve.run(setup, stop, ts_config)
