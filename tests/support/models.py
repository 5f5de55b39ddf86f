"""Small models whose right answers can be seen in the frames."""

from unittest import mock

import torch


class Colours(torch.nn.Module):
    """Red, green or blue, by the mean of each channel."""

    def forward(self, frames):
        return 10 * frames.mean((2, 3))


class BrightBox(torch.nn.Module):
    """One box around the bright pixels."""

    def forward(self, frames):
        bright = (frames.amax(1) > 0.6).float()
        columns, rows = bright.amax(1), bright.amax(2)

        def span(marks):
            places = torch.arange(marks.shape[1], dtype=torch.float32)
            first = (places * marks + marks.shape[1] * (1 - marks)).amin(1)
            return first, ((places + 1) * marks).amax(1)

        (x1, x2), (y1, y2) = span(columns), span(rows)
        scores = 0.9 * columns.amax(1, keepdim=True)
        boxes = torch.stack([x1, y1, x2, y2], 1)[:, None]
        return {"boxes": boxes, "scores": scores, "labels": torch.zeros_like(scores).long()}


class Motion(torch.nn.Module):
    """Brighter or darker from the first frame of [B, C, T, H, W] to the last."""

    def forward(self, clips):
        change = 20 * (clips[:, :, -1] - clips[:, :, 0]).mean((1, 2, 3))
        return torch.stack([change, -change], 1)


SETTINGS = {
    "colours": ("Colours", {"size": 32, "labels": ["red", "green", "blue"]}),
    "bright_box": ("BrightBox", {"task": "detect", "size": 128, "labels": ["bright"]}),
    "motion": (
        "Motion",
        {"task": "clip", "size": 16, "clip_frames": 4, "labels": ["brighter", "darker"]},
    ),
}


def untried():
    """In this block, packing leaves out the archive's test run, which takes a new process.

    It is for a fixture whose kind of archive gets that run in another test.
    """
    return mock.patch("framelane.packing.build_folder.BuildFolder.try_out", return_value=[])


def pack_small(name, store):
    from framelane.packing.mar import pack_model

    factory, settings = SETTINGS[name]
    return pack_model(f"{__file__}:{factory}", name, store, settings)
