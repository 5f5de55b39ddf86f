"""Every reader of YAML refuses a file that would run on and on, and takes ordinary anchors."""

import json
import zipfile

import pytest

from framelane.common.yaml_files import read_yaml
from framelane.handlers.config import read_settings
from framelane.handlers.unpacking import read_serving_file
from framelane.packing.spec import read_spec
from framelane.watch.config import read_config
from framelane.wire.errors import ConfigError


def chain(count, link):
    """Anchors, each of which is `link` with an alias of the one before in place of each @."""
    lines = [f"a{n}: &a{n} {link.replace('@', f'*a{n - 1}')}" for n in range(1, count)]
    return "\n".join(["a0: &a0 {k: v}", *lines])


def read_from_archive(path):
    with zipfile.ZipFile(path.with_suffix(".mar"), "w") as files:
        files.writestr("MAR-INF/MANIFEST.json", json.dumps({"model": {"configFile": path.name}}))
        files.write(path, path.name)
    return read_serving_file(path.with_suffix(".mar"))


FAULTS = {
    "aliases": (chain(12, "[@, @, @, @, @, @, @, @, @]"), "line 7: the aliases so far stand for"),
    "merges": (chain(18, "{<<: [@, @, @, @, @]}"), "the aliases so far stand for"),
    "long text": (f"a: &a {'x' * 10**4}\nb: [{'*a, ' * 300}]", "the aliases so far stand for"),
    "nesting": ("a: " + "[" * 900 + "]" * 900, "line 1: values are nested over 40 deep"),
    "nesting by aliases": (chain(2000, "[@]"), "nested over 40 deep"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    "read", [read_settings, read_config, lambda path: read_spec(path, "own"), read_from_archive]
)
def test_a_file_that_multiplies_or_nests_too_far_is_refused(tmp_path, read, fault):
    text, says = FAULTS[fault]
    (tmp_path / "own.yaml").write_text(text)
    with pytest.raises(ConfigError, match=says):
        read(tmp_path / "own.yaml")


def test_many_cameras_may_share_settings_through_anchors(tmp_path):
    shared = ", ".join(f"setting{number}: some value" for number in range(50))
    lines = [f"x-base: &base {{fps: 1, {shared}}}", "x-more: {fast: &fast {<<: *base, fps: 5}}"]
    lines += [f"camera{number}: {{<<: *fast}}" for number in range(1000)]
    (tmp_path / "own.yaml").write_text("\n".join(lines))
    assert read_yaml(tmp_path / "own.yaml")["camera999"]["fps"] == "5"


def test_an_emoji_that_json_spelled_as_two_escapes_is_one_character(tmp_path):
    settings = {"gate 🚗": ["🚗", "é"]}
    (path := tmp_path / "settings.yaml").write_text(json.dumps(settings))
    assert read_yaml(path) == settings
