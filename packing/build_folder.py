"""A private folder in which an archive is put together, tried, and only then put in the store."""

from __future__ import annotations

import errno
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path

from ..common.console import note
from ..common.errors import UserError
from ..common.folders import owned_by, watched_folder
from ..common.output_files import OutputFile, OutputFiles, head_of
from ..media import signatures

# Each package that an archive's code imports, by the name of its module.
_PACKAGES = {
    "av": "av", "javaproperties": "javaproperties", "lap": "lap",
    "cv2": "opencv-python-headless", "numpy": "numpy", "psutil": "psutil",
    "safetensors": "safetensors", "simplejpeg": "simplejpeg", "torch": "torch", "yaml": "pyyaml",
    "PIL": "pillow", "pillow_heif": "pillow-heif",
}  # fmt: skip

# TorchServe reports an ImportError in a handler as a missing built-in handler, so it is renamed.
_ENTRY = '''\
"""The entry point of a Framelane archive."""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:0] = [os.path.join(HERE, "framelane.zip"), HERE]
# Both would report their use to their makers. TorchServe imports OpenVINO wherever it is installed.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
sys.modules.setdefault("openvino_telemetry", None)
try:
{imports}
except ImportError as error:
    package = {packages!r}.get(error.name, error.name)
    raise RuntimeError(
        f"this archive needs the package {{package}}, which does not load ({{error}}); "
        "install what its requirements.txt lists"
    ) from None

{rest}
'''


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name) or "__" in name:
        raise UserError(f"{name!r} cannot be a name; use letters, digits, single _, . and -")
    return name


def default_name(source: str) -> str:
    last = source.removeprefix("workflow:").removeprefix("node:").split(":")[0].rstrip("/")
    return re.sub(r"[^A-Za-z0-9-]+", "_", Path(last).name.split(".")[0]).strip("_")


def plan_archive(path: Path, sources: Iterable[str | Path] = ()) -> OutputFile:
    """Check that an archive can be written to `path`, which must be none of `sources`.

    Archives are large, so only the last one is kept. A link in the store may lead into another
    store, so the link is replaced.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    return OutputFiles(sources, note).add(
        path, "the archive", is_own=_is_archive, history=False, follow_links=False
    )


def _is_archive(path: Path) -> bool:
    """A damaged archive counts too, since packing again is the way to mend it."""
    return signatures.kind_of(head_of(path)) not in (*signatures.IMAGES, "media")


@dataclass(frozen=True, slots=True)
class BuildFolder:
    """`content` holds what goes into the archive."""

    folder: Path

    @property
    def content(self) -> Path:
        return self.folder / "content"

    def copy_code(self, target: Path) -> None:
        """With an __init__.py, so that the copy never mixes with an installed Framelane."""
        for name in ("wire", "common", "media", "analysis", "handlers", "workflows"):
            package = Path(import_module(f"framelane.{name}").__path__[0])
            ignored = shutil.ignore_patterns("__pycache__", "*.yaml", "py.typed")
            shutil.copytree(package, target / "framelane" / name, ignore=ignored)
        (target / "framelane" / "__init__.py").write_text("")

    def write_entry(
        self, imports: list[str], rest: str, *, needs: Mapping[str, str] | None = None
    ) -> Path:
        """Write handler.py and requirements.txt. `needs` has more packages, by their modules."""
        needs = needs or {}
        packages = {**_PACKAGES, **needs}
        # torchvision is imported only on a GPU, for nvJPEG.
        names = {*packages.values(), "torchvision"}
        wanted = [line.partition(";")[0].strip() for line in metadata.requires("framelane") or []]
        listed = [line for line in wanted if re.split(r"[^\w-]", line)[0].lower() in names]
        # A package that Framelane gets through another one has no line of its own there.
        known = {re.split(r"[^\w-]", line)[0].lower() for line in listed}
        listed += sorted(set(needs.values()) - known)
        (self.folder / "requirements.txt").write_text("\n".join(listed) + "\n")
        lines = "\n".join(
            f"    {line}" for line in [*(f"import {name}" for name in needs), *imports]
        )
        entry = self.folder / "handler.py"
        entry.write_text(_ENTRY.format(imports=lines, packages=packages, rest=rest))
        return entry

    def run(self, failure: str, *arguments: object) -> str:
        """Run Python with a private TMPDIR, because the archivers delete $TMPDIR/NAME.

        Returns what it printed.
        """
        scratch = tempfile.mkdtemp(dir=self.folder)
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=os.environ | {"TMPDIR": scratch} | owned_by(self.folder),
            cwd=scratch,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
            raise UserError(f"{failure}: {lines[-1] if lines else f'exit code {done.returncode}'}")
        return done.stdout

    def try_out(self, archive: Path, *arguments: object) -> list[str]:
        """Load and call an archive in a fresh process. Returns the notes for its user."""
        trial = Path(__file__).with_name("trial.py")
        printed = self.run("the archive fails its test run", "-P", trial, archive, *arguments)
        return [line for line in printed.splitlines() if line.startswith("note: ")]

    def deliver(self, archive: Path, store: Path) -> Path:
        """The rename is atomic, so an archive that is already there stays whole until then."""
        plan_archive(store / archive.name).copy_from(archive)
        return store / archive.name


@contextmanager
def build_folder() -> Iterator[BuildFolder]:
    with watched_folder() as folder:
        build = BuildFolder(folder)
        build.content.mkdir()
        try:
            yield build
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                # A failed write names no file, and a failed copy names its source first.
                error.filename = error.filename2 or error.filename or str(folder)
            raise
