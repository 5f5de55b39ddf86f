"""An archive for TorchServe's own image_classifier, with nothing of Framelane in it."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import torch


def pack_stock(module, labels, store, name="stock", handler="image_classifier", settings=""):
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        folder = Path(scratch)
        torch.jit.trace(module.eval(), torch.zeros(2, 3, 224, 224)).save(str(folder / "model.pt"))
        (folder / "index_to_name.json").write_text(json.dumps(dict(enumerate(labels))))
        (folder / "model-config.yaml").write_text(settings or "batchSize: 1\n")
        command = [sys.executable, "-W", "ignore", "-m", "model_archiver.model_packaging"]
        command += ["--model-name", name, "--handler", handler, "--export-path", store]
        command += ["--serialized-file", "model.pt", "--extra-files", "index_to_name.json"]
        command += ["--version", "1.0"]
        command += ["--config-file", "model-config.yaml", "--archive-format", "zip-store"]
        subprocess.run(command, cwd=folder, env=os.environ | {"TMPDIR": scratch}, check=True)
