from pathlib import Path

import pytest

from framelane.common.label_files import read_labels
from framelane.handlers.config import ModelConfig, read_settings
from framelane.wire import Options
from framelane.wire.errors import ConfigError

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
        ("size: &a [*a]", "line 1: an alias stands inside its own anchor"),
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


@pytest.mark.parametrize(
    ("name", "text", "labels", "warning"),
    [
        ("a.csv", ",id,name\n0,2,bird\n1,0,cat\n2,1,dog", "cat|dog|bird", ""),
        ("a.csv", "count,name,Class ID\n0,dog,1\n1,cat,0", "cat|dog", ""),
        ("a.csv", "class,meaning\n1,dog\n0,cat", "cat|dog", ""),
        ("a.csv", "Classes\n1,dog\n0,cat", "cat|dog", ""),
        ("a.csv", "label,class\n1,dog\n0,cat", "cat|dog", ""),
        ("a.csv", "Classes,\nid,name\n1,label\n0,7", "7|label", ""),
        ("a.csv", "sep=;\nNr;Klasse\n1;Hund\n0;Katze", "Katze|Hund", ""),
        ("a.csv", "id,name\nn02,dog\nn01,cat", "dog|cat", ""),
        ("a.tsv", "\tname\n0\tcat\n1\tdog", "cat|dog", ""),
        ("a.csv", 'name\nlabel\n007\n-\n","\n"""big"""', 'label|007|-|,|"big"', ""),
        ("a.csv", "index,id,name\n0,1,cat\n1,3,dog", "cat|dog", "from column 1"),
        ("a.csv", "0,1,dog\n1,0,cat", "dog|cat", "from column 1"),
        ("a.csv", "cat\ndog\nlabel\nbox\ntape", "cat|dog|label|box|tape", "read as a class"),
        ("a.csv", "label\nbox\ntape", "box|tape", "make `name` the first line"),
        ("a.csv", "My classes\n\nname\ncat", "cat", "line 3 was read as a heading"),
        ("a.txt", "0 people\n1 person\n2 people", "people|person|people", "a .json file"),
        ("a.txt", "1 person\n2 people", "1 person|2 people", "count them from 0"),
        ("a.txt", "# Pets\ncat\ndog", "cat|dog", "read as a comment"),
        ("a.txt", '#\n-\n"\n#1\nname\n0 people', '#|-|"|#1|name|0 people', ""),
        ("a.json", '["0 people", 1.10]', "0 people|1.10", ""),
    ],
)
def test_a_label_file_in_doubt_says_how_it_was_read(tmp_path, caplog, name, text, labels, warning):
    (tmp_path / name).write_text(text)
    assert read_labels(tmp_path / name) == labels.split("|")
    assert len(caplog.messages) == bool(warning)
    assert warning in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("label", ["é", "vélo", "5 €", "Öl", "œuf", "½ ton"])
def test_the_shortest_files_are_decoded_rightly(tmp_path, caplog, label, encoding):
    (tmp_path / "a.txt").write_bytes(label.encode(encoding))
    assert read_labels(tmp_path / "a.txt") == [label]
    assert ("read as windows-1252" in caplog.text) == (encoding == "cp1252")
    (tmp_path / "a.yaml").write_bytes(f"labels: [{label}]".encode(encoding))
    assert read_settings(tmp_path / "a.yaml") == {"labels": [label]}


@pytest.mark.parametrize(
    ("name", "data", "says"),
    [
        ("a.txt", b"", "give a list of names"),
        ("a.csv", b"", "give a list of names"),
        ("a.csv", b"id,name\n1,cat\n2,dog", "class 0 has no label"),
        ("a.csv", b"id,name\n0,cat\n0,dog", "each once"),
        ("a.csv", b"id,name\n0,cat\nx,dog", "class 1 has no label"),
        ("a.csv", b"id,name\n0,\n1,", "class 0 is empty"),
        ("a.csv", b"id\n0\n1", "no names"),
        ("a.txt", "猫\n犬\n猫".encode("utf-16-le"), "save it as UTF-8"),
        ("a.csv", b"id,name\n0,cat\n1,", "class 1 is empty"),
        ("a.csv", b"cat,pet\ndog,pet", "head that column `name`"),
        ("a.json", b'{"cat": 0, "dog": 0}', "each once"),
        ("a.json", b'{"0": "cat", "0": "dog"}', "given twice"),
        ("a.json", b'{"names": ["cat"]}', "class 0 has no label"),
        ("a.json", b"cat", "not valid JSON"),
        pytest.param("a.json", b"[" * 10**5 + b"]" * 10**5, "nested too deeply", id="deep"),
        ("a.txt", "cat\n\ufeffdog".encode("utf-8-sig"), "line 2 holds"),
        ("a.xlsx", b"PK\x03\x04\x14\x00", "save it as CSV"),
    ],
)
def test_a_label_file_that_cannot_be_read_says_why(tmp_path, name, data, says):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ConfigError, match=f"{name}.*{says}"):
        read_labels(tmp_path / name)
