"""Taking an archive apart to tune it, and putting it together again."""

from __future__ import annotations

import shutil
import zipfile
from pathlib import Path

from ..common.errors import UserError
from ..handlers import config, identity
from ..handlers.model import tuning as tunings
from ..handlers.model.tuning import Tuning
from ..handlers.runtimes import RUNTIMES
from ..handlers.runtimes.onnx_runtime import OnnxRuntime
from ..handlers.unpacking import check_archive, unpack
from ..packing.build_folder import BuildFolder
from ..packing.mar import write_model_entry

_CODE = ("framelane", "framelane.zip", "handler.py", "requirements.txt")


def unpack_untuned(archive: Path, folder: Path) -> list[str]:
    """Unpack what `pack` put into an archive, without its code. Returns those files' names."""
    names = check_archive(archive)
    if config.FILE not in names:
        raise UserError(f"{archive} holds no model that Framelane packed, so it cannot be tuned")
    made = tuple(Path(kind.file).stem + "." for kind in RUNTIMES if kind.only_when_tuned)
    kept = [
        name
        for name in names
        if name.split("/")[0] not in (*_CODE, tunings.FILE, tunings.UNPADDED, identity.FILE)
        and not name.startswith(made)
    ]
    unpack(archive, folder, *kept)
    return kept


def write_tuned(build: BuildFolder, kept: list[str], tuning: Tuning, name: str) -> Path:
    """Make the tuned archive in `build`, from the `kept` files of its content.

    It gets this Framelane's code, because the code that it came with may know nothing of tuning.
    """
    added = build.folder / "added"
    added.mkdir()
    build.copy_code(added)
    tuning.write(added)
    shutil.copy(write_model_entry(build), added)
    models = tuning.models_in(build.content)
    files = [*models.glob(f"{OnnxRuntime.file}*")] if tuning.stride else []
    requirements = (build.folder / "requirements.txt").read_text()
    for kind in RUNTIMES:
        if kind.only_when_tuned and kind.name == tuning.runtime:
            # The entry does not import these, since the archive also runs without them.
            requirements += "".join(f"{package}\n" for package in kind.requires.values())
            if kind.source(tuning.precision) == kind.file:
                files += models.glob(f"{Path(kind.file).stem}.*")
    tuning.models_in(added).mkdir(exist_ok=True)
    for path in files:
        shutil.copy(path, tuning.models_in(added))
    (added / "requirements.txt").write_text(requirements)
    archive = build.folder / f"{name}.mar"
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as zipped:
        for kept_name in kept:
            zipped.write(build.content / kept_name, kept_name)
        for path in sorted(added.rglob("*")):
            if path.is_file():
                zipped.write(path, path.relative_to(added))
    identity.record_identity(archive)
    return archive
