"""Taking an archive apart to tune it, and putting it together again."""

from __future__ import annotations

from pathlib import Path

from ..common.errors import UserError
from ..handlers import config, identity
from ..handlers.model import tuning as tunings
from ..handlers.model.tuning import Tuning
from ..handlers.runtimes import RUNTIMES
from ..handlers.runtimes.onnx_runtime import OnnxRuntime
from ..handlers.unpacking import MANIFEST, check_archive, unpack
from ..packing.build_folder import ENTRY, REQUIREMENTS, BuildFolder
from ..packing.mar import write_model_entry

_CODE = ("framelane", ENTRY, REQUIREMENTS)


def unpack_untuned(archive: Path, folder: Path) -> list[str]:
    """Unpack what `pack` put into an archive, without its code. Returns those files' names."""
    names = check_archive(archive)
    if config.FILE not in names:
        raise UserError(f"{archive} holds no model that Framelane packed, so it cannot be tuned")
    made = tuple(Path(kind.file).stem + "." for kind in RUNTIMES if kind.only_when_tuned)
    kept = [
        name
        for name in sorted(names)
        if name.split("/")[0] not in (*_CODE, tunings.FILE, tunings.UNPADDED, identity.FILE)
        and not name.startswith(made)
    ]
    unpack(archive, folder, *kept)
    return kept


def write_tuned(build: BuildFolder, kept: list[str], tuning: Tuning, name: str) -> Path:
    """Make the tuned archive in `build`, from the `kept` files of its content.

    It gets this Framelane's code, because the code that it came with may know nothing of tuning.
    """
    models, manifest = tuning.models_in(build.content), (build.content / MANIFEST).read_text()
    wanted = {build.content / file for file in kept if file != MANIFEST}
    if tuning.stride:
        wanted.update(models.glob(f"{OnnxRuntime.file}*"))
    kinds = [kind for kind in RUNTIMES if kind.only_when_tuned and kind.name == tuning.runtime]
    for kind in kinds:
        if kind.source(tuning.precision) == kind.file:
            wanted.update(models.glob(f"{Path(kind.file).stem}.*"))
    for path in {path for path in build.content.rglob("*") if path.is_file()} - wanted:
        path.unlink()  # it was made for another candidate
    tuning.write(build.content)
    write_model_entry(build)
    # The entry does not import these, since the archive also runs without them.
    with (build.content / REQUIREMENTS).open("a") as listed:
        listed.writelines(f"{package}\n" for kind in kinds for package in kind.requires.values())
    return build.write_archive(f"{name}.mar", manifest)
