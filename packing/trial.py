"""Run as a script: load an archive as TorchServe's worker does, and check what it answers.

    trial.py MODEL.mar TRIALS.safetensors
    trial.py WORKFLOW.war FUNCTION_NODE...

Nothing of Framelane is imported before the archive is loaded, so its own copy is what runs.
"""

from __future__ import annotations

import gc
import importlib
import json
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np


def check_model(loaded: Any, trials_file: Path) -> None:
    from framelane.handlers.pipeline.messages import Part, Request
    from framelane.wire import loads

    trials, handler = loads(trials_file.read_bytes()), loaded.handler
    same_answers = handler.framelane_task.same_answers
    for batch, expected in trials["trials"]:
        if not same_answers(batch, expected, handler.runtime(batch), trials["tolerance"]):
            sys.exit("its output differs from the original model's")
    [reply] = loaded.answer([Request(parts=[Part("body", trials["body"])])])
    if reply.status != 200:
        sys.exit(json.loads(reply.body)["error"]["message"].partition(" (the log has")[0])
    if misplaces_boxes(handler):
        sys.exit(
            "this handler's preprocess crops, pads or mirrors the frame without saying so, and "
            "its boxes would be wrong; return the tensor and the x1, y1, x2, y2 that it shows"
        )
    if is_taken_to_stretch(handler, reply.body):
        print(
            "\nnote: this handler's preprocess neither states its region nor calls "
            "super().preprocess, so it is taken to stretch the whole frame; if it crops or pads, "
            "return the tensor and its x1, y1, x2, y2, or the boxes will be wrong"
        )


def misplaces_boxes(handler: Any) -> bool:
    """Whether a patch in a frame would be mapped back to another place, after `preprocess`.

    A handler that states its region, or that has a `postprocess` of its own, is trusted.
    """
    from framelane.handlers.model.hook_geometry import read_hook_result
    from framelane.handlers.model.hooks import overrides

    gives_boxes = "boxes" in handler.framelane_task.gives
    own = [overrides(handler, hook) for hook in ("preprocess", "postprocess")]
    if not gives_boxes or own != [True, False]:
        return False
    tensors = []
    for level in (0, 255):
        pixels = np.full((360, 640, 3), 128, np.uint8)
        pixels[100:200, 200:300] = level
        frame, made, passed_on = preprocess(handler, pixels)
        if isinstance(made, tuple):
            return False
        tensor, region = read_hook_result(made, frame, passed_on, handler.config.fit)
        tensors.append(tensor.detach().float().cpu().numpy())
    if tensors[0].shape != tensors[1].shape or tensors[0].ndim != 3:
        return False
    change = np.abs(tensors[0] - tensors[1]).max(axis=0)
    rows, columns = np.nonzero(change > change.max() / 2)
    if not len(rows):
        return False
    seen = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    near, far = np.tile(region[:2], 2), np.tile(region[2:], 2)
    step = (far - near) / (change.shape[::-1] * 2)
    found = np.sort((near + seen * step).reshape(2, 2), axis=0).ravel()
    expected = np.clip([200, 100, 300, 200], np.minimum(near, far), np.maximum(near, far))
    return bool(np.any(np.abs(found - expected) > 10 + 2 * np.abs(step)))


def is_taken_to_stretch(handler: Any, reply: bytes) -> bool:
    """Whether a handler gives boxes, and has a `preprocess` that does not tell its region."""
    from framelane.handlers.model.hooks import overrides

    own_boxes = overrides(handler, "postprocess") and b"boxes" in reply
    gives_boxes = own_boxes or "boxes" in handler.framelane_task.gives
    if not gives_boxes or not overrides(handler, "preprocess"):
        return False
    pixels = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    _, made, passed_on = preprocess(handler, pixels)
    return not isinstance(made, tuple) and passed_on is None


def preprocess(handler: Any, pixels: Any) -> tuple[Any, Any, Any]:
    """A frame of `pixels`, what a handler makes of it, and what it gave to `super().preprocess`."""
    from framelane.handlers.model.hooks import passed_on
    from framelane.media import Frame

    frame = Frame(index=0, time=0.0, pixels=pixels, region=(0, 0, pixels.shape[1], len(pixels)))
    passed_on.set(None)
    return frame, handler.preprocess(frame), passed_on.get()


def main(archive: str, *arguments: str) -> None:
    folder = Path("unpacked").resolve()
    shutil.unpack_archive(archive, folder, "zip")
    sys.path.insert(0, str(folder))
    module = importlib.import_module("handler")
    from framelane.handlers.torchserve.standalone import StockHandler

    if archive.endswith(".mar"):
        check_model(StockHandler("trial", folder), Path(arguments[0]))
        return
    for name in arguments:
        if not callable(getattr(module, name, None)):
            sys.exit(
                f"the node {name} is unknown; list it under models, or define a function of that "
                "name in the file given with --handler"
            )
        StockHandler("trial", folder, f"handler.py:{name}")


if __name__ == "__main__":
    gc.disable()  # this process is brief, and most of what it makes is modules
    main(*sys.argv[1:])
    gc.freeze()  # or Python would go through them all as it exits
