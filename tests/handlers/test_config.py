from pathlib import Path

import pytest

from framelane.handlers.config import ModelConfig, read_settings
from framelane.handlers.textfiles import ConfigError, read_labels
from framelane.wire import Options

LABELS = ["tabby, tabby cat", "no", "café 2"]


def parse(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    return ModelConfig.parse(read_settings(tmp_path / "config.yaml"))


def test_a_stored_version_1_config_still_opens():
    config = ModelConfig.read(Path(__file__).parent / "version_1")
    assert (config.task, config.size, config.resize) == ("clip", (112, 112), (128, 171))
    assert (config.labels, config.defaults) == (["no", "007"], Options(top_k=2))
    assert config.limits.results == 500


def test_a_config_survives_being_written(tmp_path):
    config = parse(
        tmp_path, "size: [8, 16]\nmean: 0.5\nlabels: [yes, 010]\ndefaults: {times: [1, 2]}"
    )
    assert (config.labels, config.mean) == (["yes", "010"], (0.5, 0.5, 0.5))
    assert parse(tmp_path, config.to_yaml()) == config


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("task: classify", "size is missing"),
        ("sise: 224", "did you mean size"),
        ("size: 224\nsize: 256", "given twice"),
        ("size: big", "a number of pixels"),
        ("size: 224\nresize: 200", "too small"),
        ("size: 224\nmean: [0.5, 0.5]", "one number, or three"),
        ("size: 224\nmean: [123, 116, 103]\nstd: [58, 57, 57]", "divide"),
        ("size: 224\nstd: 0", "above 0"),
        ("size: 224\ntask: clip", "clip_frames is missing"),
        ("size: 224\ndefaults: {fps: 0}", "defaults: fps"),
        ("size: 224\nlimits: {result: 5}", "did you mean results"),
        ("size: 224\nlabels: nowhere.txt", "no file"),
        ("version: 2", "upgrade"),
        ("size: [224", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, says):
    with pytest.raises(ConfigError, match=says):
        parse(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "tabby, tabby cat\r\nno \r\ncafé 2\r\n\r\n"),
        ("a.txt", "0 tabby, tabby cat\n2 café 2\n1 no"),
        ("a.csv", 'id,name\n0,"tabby, tabby cat"\n\n1,no\n2,café 2\n'),
        ("a.csv", "My classes;\nname;id\nno;1\ntabby, tabby cat;0\ncafé 2;2\n;\n"),
        ("a.tsv", "index\t\tmid\tname\n0.0\t\t/m/1\ttabby, tabby cat\n1\t\tx\tno\n2\t\ty\tcafé 2"),
        ("a.json", '["tabby, tabby cat", "no", "café 2"]'),
        (
            "a.json",
            '{"0": ["n01", "tabby, tabby cat"], "2": ["n03", "café 2"], "1": ["n02", "no"]}',
        ),
        ("a.json", '{"no": 1, "café 2": 2, "tabby, tabby cat": 0}'),
    ],
)
def test_labels_read_alike_however_they_were_saved(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_labels(tmp_path / name) == LABELS


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [("a.txt", "a\n\nb\nc", "line 2 is blank"), ("a.json", '{"0": "a", "2": "b"}', "class 1")],
)
def test_labels_that_would_shift_are_refused(tmp_path, name, text, says):
    (tmp_path / name).write_text(text)
    with pytest.raises(ConfigError, match=says):
        read_labels(tmp_path / name)
