"""The steps of docs/development.md for adding a task, done to a copy of the code."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from onnx import TensorProto, helper, save

from support.pictures import encode, plain
from support.source import PACKAGES, ROOT

IMPORT, ROW = "from .measure import Measure", '"measure": Measure,'


def test_one_file_and_one_row_add_a_task(tmp_path):
    code = tmp_path / "code" / "framelane"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, code / package)
    tasks = code / "handlers" / "model" / "tasks"
    shutil.copy(ROOT / "examples" / "new_task.py", tasks / "measure.py")
    table = (
        (tasks / "__init__.py")
        .read_text()
        .replace('    "raw": Raw,', f'    {ROW}\n    "raw": Raw,')
    )
    (tasks / "__init__.py").write_text(table.replace("from .raw", f"{IMPORT}\nfrom .raw"))
    page = (ROOT / "docs" / "development.md").read_text()
    assert IMPORT in page
    assert ROW in page

    mean = helper.make_node("ReduceMean", ["x"], ["y"], axes=[1, 2, 3])
    takes = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, 8, 8])
    gives = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph([mean], "mean", [takes], [gives])
    opset = helper.make_opsetid("", 13)
    save(helper.make_model(graph, opset_imports=[opset], ir_version=8), tmp_path / "light.onnx")
    (tmp_path / "light.yaml").write_text("task: measure\n")
    (tmp_path / "frame.png").write_bytes(encode(plain(0, level=215), ".png"))

    def framelane(*words):
        command = [sys.executable, "-c", "from framelane.scripts.cli import main; main()", *words]
        environment = os.environ | {"PYTHONPATH": str(code.parent)}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    framelane("pack", "light.onnx", "--config", "light.yaml")
    reply = json.loads(framelane("predict", "light", "frame.png", "--local", "--json"))
    assert reply["results"][0]["amount"] == pytest.approx((215 + 20 + 20) / 3 / 255, abs=0.001)
