"""What the protocol says of the server and of a model, and which build a path names."""

from __future__ import annotations

from importlib import metadata
from typing import Any

from ....web.answers import Refusal
from ....wire.errors import brief
from ...store.builds import Build
from ...store.catalogue import LiveBuilds

# With binary tensors, this header gives the length of the JSON that they follow.
JSON_LENGTH_HEADER = "inference-header-content-length"
INPUTS = {"media": ("BYTES", [-1]), "frames": ("UINT8", [-1, -1, -1, 3])}
OUTPUTS = {"results": ("BYTES", [-1]), "summary": ("BYTES", [1])}


def server_metadata() -> dict[str, Any]:
    version = metadata.version("framelane")
    return {"name": "framelane", "version": version, "extensions": ["binary_tensor_data"]}


def model_metadata(build: Build) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": build.name, "versions": [build.version]}
    fields["platform"] = "framelane_war" if build.is_workflow else "framelane_mar"
    for side, tensors in (("inputs", INPUTS), ("outputs", OUTPUTS)):
        fields[side] = [
            {"name": name, "datatype": datatype, "shape": shape}
            for name, (datatype, shape) in tensors.items()
        ]
    return fields


def find_build(catalogue: LiveBuilds, name: str, version: str | None) -> Build:
    """The model of this name, or else the workflow. Triton's clients say 1 for version 1.0."""
    live = catalogue.get(f"{name}.mar") or catalogue.get(f"{name}.war")
    if live is None:
        raise Refusal.no_model(name)
    if version is not None and live.build.version not in (version, f"{version}.0"):
        message = f"{name} has no version {brief(version)}; ask for {live.build.version}, or none"
        raise Refusal(404, message, kind="ModelVersionNotFound")
    return live.build
