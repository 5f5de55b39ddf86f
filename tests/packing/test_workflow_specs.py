import pytest

from framelane.common.errors import UserError
from framelane.packing.spec import read_spec
from framelane.packing.war import pack_workflow, shipped_spec
from framelane.wire.errors import ConfigError

MODEL = "models: {m: {url: m.mar}}\n"


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        (MODEL + "dag: {decoed: [m]}", "decoed is unknown"),
        (MODEL + "dag: {decode: [m], m: [merge], merge: [m]}", "cycle: m"),
        (MODEL + "dag: {decode: [m]}", "needs m.mar"),
        (MODEL + "dag: {decode: [m], transform: [m]}", "one start"),
        (MODEL + "dag: {decode: [merge]}", "m is not in the dag"),
        ("models: {m: {url: 'file:///tmp/m.mar'}}\ndag: {decode: [m]}", "in the store"),
        ("models: {timeout-ms: soon}\ndag: {decode: []}", "whole number"),
        (MODEL, "no dag"),
        ("models: {m: {url: m.mar, config: {size: 8}}}\ndag: {m: []}", "source under pack"),
        ("models: {m: {url: _m.mar, pack: 'node:decode'}}\ndag: {m: []}", "cannot be a name"),
    ],
)
def test_a_bad_graph_is_refused_before_anything_is_packed(tmp_path, spec, says):
    (tmp_path / "flow.yaml").write_text(spec)
    with pytest.raises((ConfigError, UserError), match=says):
        pack_workflow(tmp_path / "flow.yaml", "flow", tmp_path / "store", None)
    assert not (tmp_path / "store").exists()


def test_a_config_is_not_passed_over_for_an_archive_beside_the_spec(tmp_path):
    (tmp_path / "m.mar").touch()
    spec = "models: {m: {url: m.mar, pack: lost.onnx, config: {size: 8}}}\ndag: {m: []}"
    (tmp_path / "flow.yaml").write_text(spec)
    with pytest.raises(UserError, match=r"there is no file lost\.onnx"):
        pack_workflow(tmp_path / "flow.yaml", "flow", tmp_path / "store", None)


@pytest.mark.parametrize("name", ["video_classify", "classify_and_embed", "detect_and_classify"])
def test_each_shipped_workflow_starts_by_decoding_and_can_pack_its_models(name):
    spec = read_spec(shipped_spec(name), name)
    assert next(iter(spec.dag)) == "decode"
    assert all(model.pack for model in spec.models.values())
