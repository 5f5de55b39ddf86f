"""framelane watch"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...client.client import DEFAULT_URL
from ...common.console import note, say
from ...common.errors import UserError
from ...media.threads import spare_opencv_threads
from ...web.addresses import PortSettings, asks_token, check_allowed, check_own_address, checked_tls
from ...web.tokens import DEFAULT_TOKENS, NamedTokens
from ..flags import Token, TokenFile, Url
from ..signals import stopped_by_signals, warnings_shown
from ..variables import is_from_variable

if TYPE_CHECKING:
    from ...watch.config import WatchConfig

_PAGE_FLAGS = ("host", "auth", "tokens", "allow_origin", "allow_host", "tls_cert", "tls_key")


def _page(meaning: str, **more: Any) -> Any:
    return typer.Option(help=meaning, rich_help_panel="The site's page", **more)


def watch(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="The YAML file of cameras; see docs/watch.md")],
    *,
    check: Annotated[bool, typer.Option("--check", help="Only check the file")] = False,
    url: Url = DEFAULT_URL,
    token: Token = None,
    token_file: TokenFile = None,
    duration: Annotated[
        float | None, typer.Option(help="Stop after this many seconds", min=0.1)
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(help="Write the counts here as JSON at the end")
    ] = None,
    port: Annotated[int | None, _page("Serve the page on this port", min=0, max=65535)] = None,
    host: Annotated[str | None, _page("Where it listens", show_default="127.0.0.1")] = None,
    auth: Annotated[bool | None, _page("Ask for a token. On by default beyond loopback")] = None,
    tokens: Annotated[
        Path | None, _page("Its file of named tokens. Giving it turns auth on", dir_okay=False)
    ] = None,
    allow_origin: Annotated[
        list[str] | None, _page("Let this site's pages call. May be repeated", metavar="URL")
    ] = None,
    allow_host: Annotated[
        list[str] | None, _page("Answer to this name too. May be repeated", metavar="NAME")
    ] = None,
    tls_cert: Annotated[Path | None, _page("A PEM certificate, for HTTPS", exists=True)] = None,
    tls_key: Annotated[Path | None, _page("The certificate's key", exists=True)] = None,
) -> None:
    """Watch the cameras in a file, and send their alerts. Saving the file applies it."""
    from ...client.events import delivery_lines
    from ...client.outputs.status import warning_lines
    from ...common.output_files import OutputFiles
    from ...watch.config import read_config
    from ...watch.fleet import Fleet, store_folder
    from ...watch.settings import ServerSettings
    from ...watch.site import serving

    site, origins, hosts = None, allow_origin or [], allow_host or []
    if port is not None:
        check_allowed(origins, hosts)
        host, tls = host or "127.0.0.1", checked_tls(tls_cert, tls_key)
        check_own_address(host)
        named = NamedTokens(tokens or DEFAULT_TOKENS) if asks_token(host, auth, tokens) else None
        site = PortSettings(host, port, named, origins, hosts, tls)
    # As variables they may be meant for a server beside this, so only the flags are a mistake.
    elif any(context.params[name] and not is_from_variable(context, name) for name in _PAGE_FLAGS):
        raise UserError("the flags for the site's page need a port for it; add --port 8090")
    server = ServerSettings.model_construct(
        url=url, token=token or "", token_file=str(token_file or "")
    )
    if check:
        config = read_config(file, server)
        _describe(config)
        say(config.variables.hide(f"events are stored in {store_folder(file, config)}"))
        return
    spare_opencv_threads()
    counts = OutputFiles([file], note).add(summary, "--summary") if summary else None
    with (
        warnings_shown(),
        closing(Fleet(file, server)) as fleet,
        stopped_by_signals(fleet.stop),
        serving(fleet, site) if site else nullcontext(),
    ):
        try:
            fleet.run(duration, until_stopped=bool(site))
        finally:
            final = fleet.summary()
            for name, camera in final["cameras"].items():
                note(_in_words(name, camera))
                for line in warning_lines(camera):
                    note(f"{name}: {line}")
            for line in delivery_lines(final["receivers"]):
                note(fleet.config.variables.hide(line))
            if counts:
                counts.write(f"{json.dumps(final, indent=2)}\n".encode())
    cameras = final["cameras"].values()
    if cameras and all(camera["error"] and not camera["answered"] for camera in cameras):
        raise UserError("no camera gave an answer; the warnings say why")


def _describe(config: WatchConfig) -> None:
    """Print what the file was taken to mean."""
    for name, camera in config.cameras.items():
        parts = [f"model {camera.feed.model}"]
        for kind in ("lines", "zones"):
            if shapes := camera.feed.keywords.get(kind):
                parts.append(f"{kind} {', '.join(shapes)}")
        if camera.clips:
            parts.append(
                f"clips from {camera.clips.before:g} s before to {camera.clips.after:g} s after"
            )
        if not camera.rules:
            parts.append("every event is sent" if camera.rules is None else "no event is sent")
        say(f"{name}: {'; '.join(parts)}")
        for alert, rule in (camera.rules or {}).items():
            say(f"  {alert}: {rule.in_words()}")
    for receiver in config.receivers.values():
        say(config.variables.hide(f"events go to {receiver.shown}"))
    for warning in config.warnings:
        note(f"warning: {config.variables.hide(warning)}")


def _in_words(name: str, counts: Mapping[str, Any]) -> str:
    words = f"{name}: {counts['answered']} of {counts['captured']} frames answered"
    words += f", {counts['events']} events"
    if counts["quieted"]:
        words += f", {counts['quieted']} more in quiet periods"
    return f"{words}; {counts['error']}" if counts["error"] else words
