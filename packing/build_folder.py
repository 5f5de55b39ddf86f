"""A private folder in which an archive is put together, tried, and only then put in the store."""

from __future__ import annotations

import errno
import io
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path

from model_archiver.model_packaging_utils import ModelExportUtils
from workflow_archiver.workflow_packaging_utils import WorkflowExportUtils

from ..common.console import note
from ..common.errors import UserError
from ..common.folders import owned_by, watched_folder
from ..common.output_files import OutputFile, OutputFiles
from ..handlers.identity import record_identity
from ..media import signatures

ENTRY, REQUIREMENTS = "handler.py", "requirements.txt"
_TRIAL = Path(__file__).with_name("trial.py")

# Each package that an archive's code imports, by the name of its module.
_PACKAGES = {
    "av": "av", "javaproperties": "javaproperties", "lap": "lap",
    "cv2": "opencv-python-headless", "numpy": "numpy", "psutil": "psutil",
    "safetensors": "safetensors", "simplejpeg": "simplejpeg", "torch": "torch", "yaml": "pyyaml",
    "PIL": "pillow", "pillow_heif": "pillow-heif",
}  # fmt: skip

# TorchServe reports an ImportError in a handler as a missing built-in handler, so it is renamed.
_ENTRY_TEXT = '''\
"""The entry point of a Framelane archive."""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
sys.path.insert(0, HERE)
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
    return signatures.kind_of_file(path) not in (*signatures.IMAGES, "media")


@dataclass(frozen=True, slots=True)
class BuildFolder:
    """`content` holds what goes into the archive."""

    folder: Path

    @property
    def content(self) -> Path:
        return self.folder / "content"

    def write_entry(
        self, imports: list[str], rest: str, *, needs: Mapping[str, str] | None = None
    ) -> None:
        """Write handler.py and requirements.txt. `needs` has more packages, by their modules."""
        needs = needs or {}
        packages = {**_PACKAGES, **needs}
        wanted = (line.partition(";")[0].strip() for line in metadata.requires("framelane") or [])
        versions = {re.split(r"[^\w-]", line)[0].lower(): line for line in wanted}
        names = sorted({*packages.values(), "torchvision"})  # a GPU needs that, for nvJPEG
        listed = "".join(f"{versions.get(name, name)}\n" for name in names)
        (self.content / REQUIREMENTS).write_text(listed)
        lines = "\n".join(
            f"    {line}" for line in [*(f"import {name}" for name in needs), *imports]
        )
        text = _ENTRY_TEXT.format(imports=lines, packages=packages, rest=rest)
        (self.content / ENTRY).write_text(text)

    def write_archive(self, file: str, manifest: str) -> Path:
        """Make the .mar or .war named `file`, of `content` and a copy of Framelane's code.

        The archivers' commands would first copy every file, so only their last step is called.
        """
        code, archive = self.content / "framelane", self.folder / file
        ignored = shutil.ignore_patterns("__pycache__", "*.yaml", "py.typed")
        for name in ("wire", "common", "media", "analysis", "handlers", "workflows"):
            package = import_module(f"framelane.{name}").__path__[0]
            shutil.copytree(package, code / name, ignore=ignored, copy_function=shutil.copyfile)
        (code / "__init__.py").touch()  # so that the copy never mixes with an installed Framelane
        arguments = self.folder, archive.stem, self.content, manifest
        with quiet():
            if archive.suffix == ".war":
                WorkflowExportUtils.archive(*arguments)
            else:  # weights hardly compress, and this loads faster
                ModelExportUtils.archive(*arguments, "zip-store")
        record_identity(archive)
        return archive

    def try_out(self, archive: Path, *arguments: str | Path) -> list[str]:
        """Load and call an archive in a fresh process. Returns the notes for its user."""
        scratch = tempfile.mkdtemp(dir=self.folder)
        done = subprocess.run(
            [sys.executable, "-P", _TRIAL, archive, *arguments],
            env=os.environ | {"TMPDIR": scratch} | owned_by(self.folder),
            cwd=scratch,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            said = done.stderr.strip() or done.stdout.strip() or f"exit code {done.returncode}"
            raise UserError(f"the archive fails its test run: {said.splitlines()[-1]}")
        return [line for line in done.stdout.splitlines() if line.startswith("note: ")]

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


@contextmanager
def quiet() -> Iterator[None]:
    """The exporters and the archivers print their own failures, and some warn when all is well."""
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(logging.NOTSET)
