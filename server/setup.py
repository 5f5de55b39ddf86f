"""What a server is asked to do, checked before any engine starts."""

from __future__ import annotations

import socket
import tempfile
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from ..common.errors import UserError
from ..common.folders import watched_folder
from ..common.output_files import OutputFile
from ..media.threads import cores
from ..web.addresses import PortSettings
from .gpus import count_gpus, spread_over
from .store.builds import Build, list_archives, read_build


@dataclass(frozen=True, kw_only=True)
class Setup(PortSettings):
    """The flags of `framelane serve`, and the builds that the store held at the start.

    With auth off, `key_file` is None. `direct` leaves the gateway out.
    """

    store: Path
    workers: int
    builds: list[Build]
    key_file: OutputFile | None
    direct: bool
    token_days: float
    memory: float | None

    @property
    def models(self) -> list[Build]:
        return [build for build in self.builds if not build.is_workflow]

    def memory_bytes(self, request_bytes: int) -> int:
        """The memory for requests, given the most that one of them may hold."""
        usual = max(12, 2 * self.workers) * request_bytes
        return max(2**30, int(self.memory * 2**30) if self.memory else usual)

    @property
    def ready_line(self) -> str:
        names = [build.name for build in self.models]
        names += (f"{build.name} (workflow)" for build in self.builds if build.is_workflow)
        return f"ready at {self.url}: {', '.join(names)}"


def private_folder() -> AbstractContextManager[Path]:
    """For one server. Its workers' sockets live here, and a socket's path must be short."""
    return watched_folder(tempfile.gettempdir() if len(tempfile.gettempdir()) < 20 else "/tmp")


def default_workers() -> int:
    """Each worker holds a copy of the model, and one scales well to about four threads."""
    return spread_over(count_gpus(), min(cores(), max(2, cores() // 4)))


def find_builds(store: Path) -> list[Build]:
    """The models and the workflows. A packed node is served only inside its workflow."""
    archives = list_archives(store) if store.is_dir() else []
    if builds := [build for path in archives if (build := read_build(path))]:
        return builds
    raise UserError(f"{store} holds no model; run: framelane pack timm/resnet18.a1_in1k")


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
