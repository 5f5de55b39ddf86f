"""From 720p JPEGs to normalised model input on one thread, beside the stock handler."""

from __future__ import annotations

import argparse
from itertools import islice
from pathlib import Path

import torch
from frames import hd_jpegs
from timing import print_machine, print_table, take_turns
from ts.torch_handler.image_classifier import ImageClassifier

from framelane.handlers.model.hooks import Model
from framelane.handlers.model.transform import Transform
from framelane.handlers.pipeline.inputs.preprocessing import prepare_frames
from framelane.handlers.unpacking import read_config
from framelane.media.decoding import opened


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", type=Path, required=True, help="holds resnet18.mar")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    jpegs = hd_jpegs(arguments.folder, 32)
    body, rows = b"".join(jpegs), [{"body": bytearray(jpeg)} for jpeg in jpegs]
    stock, model = ImageClassifier(), Model()
    model.config = read_config(arguments.store / "resnet18.mar")
    model.transform = Transform(model.config)

    def ours() -> None:
        with opened(body, 1, None) as reader:
            frames = prepare_frames(model, reader, range(32), 1)
            while chunk := [frame.views[0] for frame in islice(frames, 4)]:  # as the pipeline does
                model.transform.finish(torch.stack(chunk))

    def theirs() -> None:
        for first in range(0, 32, 4):
            stock.preprocess(rows[first : first + 4])

    print_machine("pillow", "simplejpeg", "torch")
    times = take_turns({"Framelane": ours, "Stock handler": theirs}, 50)
    table = [
        [n, f"{t / 32 * 1e3:.2f}", f"{times['Stock handler'] / t:.2f}x"] for n, t in times.items()
    ]
    print_table("720p JPEGs to model input", ["Path", "ms a frame", "Against stock"], table)


if __name__ == "__main__":
    main()
