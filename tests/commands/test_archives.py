"""Damaged archives are named, and a packed one never costs the one before it."""

import random
import zipfile
from contextlib import suppress

import pytest

from framelane.handlers.unpacking import check_archive, unpack
from framelane.packing.build_folder import build_folder
from framelane.packing.war import pack_workflow
from framelane.server.setup import find_builds
from framelane.wire.errors import ConfigError
from support.server import framelane

MAR, WAR = "MAR-INF/MANIFEST.json", "WAR-INF/MANIFEST.json"
WHOLE = {MAR: '{"model": {"configFile": "c.yaml"}}', "c.yaml": "batchSize: 2", "w": "weights"}


def write(path, files, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("bad.mar", {"w": ""}),
        ("bad.mar", {MAR: "{"}),
        ("bad.mar", {MAR: "[]"}),
        ("bad.mar", {MAR: WHOLE[MAR]}),
        ("bad.mar", WHOLE | {"c.yaml": "a: ["}),
        ("bad.war", {WAR: '{"workflow": {}}'}),
        ("bad.war", {WAR: '{"workflow": {"specFile": "s"}}', "s": "text"}),
    ],
)
def test_a_bad_manifest_is_named(tmp_path, name, files):
    write(tmp_path / name, files)
    with pytest.raises(ConfigError, match=f"{name} is not a whole archive"):
        find_builds(tmp_path)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_any_wrong_byte_is_harmless_or_named(tmp_path, method):
    path, chance = tmp_path / "bad.mar", random.Random(0)
    whole, refusals = write(path, WHOLE, method).read_bytes(), []
    for at in range(len(whole)):
        path.write_bytes(
            whole[:at] + bytes([whole[at] ^ chance.randrange(1, 256)]) + whole[at + 1 :]
        )
        with suppress(ConfigError):
            unpack(path, tmp_path / "unpacked", "w")
        try:
            check_archive(path)
        except ConfigError as error:
            refusals.append(str(error))
    assert len(refusals) > len(whole) / 3
    assert all(text.startswith(f"{path} is not a whole archive") for text in refusals)


def test_each_command_names_an_archive_with_a_bad_checksum(tmp_path):
    path = write(tmp_path / "bad.mar", WHOLE)
    path.write_bytes(path.read_bytes().replace(b"weights", b"wEights"))
    for words in (["serve"], ["serve", "--engine", "ray"], ["predict", "bad", path, "--local"]):
        [line] = framelane(*words, "--store", tmp_path).stderr.splitlines()
        assert line.startswith(f"error: {path} is not a whole archive")
    (tmp_path / "flow.yaml").write_text("models: {a: {url: bad.mar}}\ndag: {a: []}")
    with pytest.raises(ConfigError, match=f"{path} is not a whole archive"):
        pack_workflow(tmp_path / "flow.yaml", "flow", tmp_path / "store", None)
    assert list((tmp_path / "store").iterdir()) == []


def test_the_last_archive_is_kept_and_not_served(tmp_path):
    with build_folder() as build:
        for weights in "123":
            build.deliver(write(build.folder / "m.mar", WHOLE | {"w": weights}), tmp_path)
    found = {path.name: zipfile.Path(path, "w").read_text() for path in tmp_path.iterdir()}
    assert found == {"m.mar": "3", "m.mar.old": "2"}
    assert [build.path for build in find_builds(tmp_path)] == [tmp_path / "m.mar"]
