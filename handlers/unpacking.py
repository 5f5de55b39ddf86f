"""Opening .mar and .war files. A damaged one raises a ConfigError that names it."""

from __future__ import annotations

import errno
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from ..common.folders import watched_folder
from ..common.yaml_files import BoundedLoader, parse_yaml
from ..wire.errors import ConfigError
from .config import FILE, ModelConfig

MANIFEST = "MAR-INF/MANIFEST.json"
# What zipfile raises depends on which byte is wrong.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError, ValueError, RuntimeError,
    OverflowError, yaml.YAMLError,
)  # fmt: skip
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_archive(archive: Path) -> list[str]:
    """Read a whole archive to check its checksums and its manifest, and give its files' names."""
    with _opened(archive) as files:
        if damaged := files.testzip():
            raise ValueError(f"{damaged} is damaged")
        names = files.namelist()
    read_serving_file(archive)
    return names


def read_serving_file(archive: Path) -> dict[str, Any]:
    """The YAML file that the manifest names: a workflow's spec, or a model's TorchServe config.

    A model need not have one, and then gives an empty dict.
    """
    is_workflow = archive.suffix == ".war"
    folder, section, key = (
        ("WAR-INF", "workflow", "specFile") if is_workflow else ("MAR-INF", "model", "configFile")
    )
    with _opened(archive) as files:
        text = files.read(f"{folder}/MANIFEST.json")
        try:
            name = json.loads(text)[section].get(key)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ValueError(f"its manifest describes no {section}") from None
        fields = (yaml.load(files.read(str(name)), BoundedLoader) or {}) if name else {}
        if not isinstance(fields, dict):
            raise ValueError(f"{name} holds no settings")
        if is_workflow and not isinstance(fields.get("dag"), dict):
            raise ValueError("it has no spec with a dag")
        return fields


def read_config(archive: Path) -> ModelConfig:
    """The config of a model that Framelane packed."""
    with _opened(archive) as files:
        text = files.read(FILE)
    try:
        return ModelConfig.parse(parse_yaml(text))
    except ConfigError as error:
        raise ConfigError(f"{archive}/{FILE}: {error}") from None


def unpack(archive: Path, folder: Path, *names: str) -> None:
    """Unpack the named files of an archive into `folder`, or all of them."""
    try:
        with _opened(archive) as files:
            files.extractall(folder, names or None)
    except OSError as error:
        if error.errno in _DISK_FULL:
            error.filename = str(folder)
        raise


@contextmanager
def unpacked(archive: Path, *names: str) -> Iterator[Path]:
    """A temporary folder with the named files of an archive, or all of them.

    A ConfigError about a file in that folder names the archive instead.
    """
    with watched_folder() as parent:
        (folder := parent / "archive").mkdir()
        unpack(archive, folder, *names)
        try:
            yield folder
        except ConfigError as error:
            message = str(error).replace(str(folder), str(archive))
            named = message if str(archive) in message else f"{archive}: {message}"
            raise ConfigError(named) from None


@contextmanager
def _opened(archive: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as files:
            yield files
    except (OSError, *_DAMAGE) as error:
        # A wrong offset gives EINVAL, and bad bzip2 data has no number. The rest are the disk's.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            error.filename = error.filename or str(archive)
            raise
        cause = error.args[0] if isinstance(error, KeyError) else str(error) or "it is cut short"
        raise ConfigError(
            f"{archive} is not a whole archive ({cause}); pack or copy it again"
        ) from None
