"""What a server is asked to do, checked before any engine starts."""

from __future__ import annotations

import ipaddress
import re
import socket
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...client.outputs.saving import OutputFile
from ...handlers.unpacking import check_archive
from ..common import UserError

_NODE_FILE = "framelane-node.yaml"


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """`key_file` takes the tokens, and is None with auth off. `tls` is certificate and key."""

    store: Path
    host: str
    port: int
    workers: int
    models: list[Path]
    workflows: list[Path]
    key_file: OutputFile | None
    token_days: float
    memory: float | None
    tls: tuple[Path, Path] | None

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}"

    @property
    def ready_line(self) -> str:
        names = [path.stem for path in self.models]
        names += (f"{path.stem} (workflow)" for path in self.workflows)
        return f"ready at {self.url}: {', '.join(names)}"


@contextmanager
def private_folder() -> Iterator[Path]:
    """For one server. Its workers' sockets live here, and a socket's path must be short."""
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) < 20 else "/tmp"
    with tempfile.TemporaryDirectory("", "framelane-", parent, ignore_cleanup_errors=True) as name:
        yield Path(name)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def find_archives(store: Path) -> tuple[list[Path], list[Path]]:
    """The models and the workflows. A packed node is served only inside its workflow."""
    archives = sorted(path for kind in ("mar", "war") for path in store.glob(f"[!.]*.{kind}"))
    models, workflows = [], []
    for path in archives:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", path.stem, re.ASCII) or "__" in path.stem:
            raise UserError(f"{path} cannot be served by that name; use letters, digits, _ and -")
        names = check_archive(path)
        if path.suffix == ".war":
            workflows.append(path)
        elif _NODE_FILE not in names:
            models.append(path)
    if not models and not workflows:
        raise UserError(f"{store} holds no model; run: framelane pack timm/resnet18.a1_in1k")
    return models, workflows


def busy_port(host: str, port: int) -> int | None:
    """The first of the five ports that cannot be had."""
    for number in range(port, port + 5):
        address = host if number == port else "127.0.0.1"
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        try:
            socket.create_server((address, number), family=family).close()
        except OSError:
            return number
    return None


def check_tls(certificate: Path, key: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, lambda: "")
    except OSError as error:
        message = f"{certificate} and {key} are not a PEM certificate and its unencrypted key"
        raise UserError(f"{message} ({error})") from None
