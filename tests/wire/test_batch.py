from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from framelane.wire import FrameBatch, InputError, Label, Notice, Result, Source

PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
BATCH = FrameBatch(
    frames=[b"an encoded image", PIXELS],
    indices=[4, 9],
    times=[0.4, None],
    regions=[(0, 0, 30, 20), (30, 0, 0, 20)],
    source=Source(kind="video", frames=10, width=30, height=20, duration=1.0),
    warnings=[Notice("damaged", "it breaks off", "first")],
    results=[Result(index=4, time=0.4, labels=[Label("cat", 0.5)])],
    error=Notice("internal", "it failed"),
)


@pytest.mark.parametrize(
    "data",
    # Version 1 must be read for ever, so the stored file is never written again.
    [BATCH.to_bytes(), Path(__file__).with_name("batch_v1.safetensors").read_bytes()],
    ids=["written now", "version 1"],
)
def test_every_field_is_read_back(data):
    batch = FrameBatch.from_bytes(data)
    np.testing.assert_array_equal(batch.frames[1], PIXELS, strict=True)
    assert replace(batch, frames=[batch.frames[0], b""]) == replace(
        BATCH, frames=[BATCH.frames[0], b""]
    )


def test_a_batch_needs_no_framelane_to_write_it():
    tensors = {"frames": np.stack([PIXELS] * 2), "times": np.array([0, 0.5], np.float32)}
    batch = FrameBatch.from_bytes(safetensors.numpy.save(tensors))
    assert np.array_equal(batch.frames, tensors["frames"])
    assert (batch.times, batch.indices) == ([0, 0.5], None)


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"weights": PIXELS}, "no 'frames'"),
        ({"frames": PIXELS}, r"not \[T, H, W, 3\]"),
        ({"frames": PIXELS[None].astype(np.float32)}, "must be uint8"),
        ({"frames": PIXELS[None], "indices": np.arange(2)}, "1 frames but 2 indices"),
        ({"frames": PIXELS[None], "indices": np.array([0.5])}, "malformed"),
        ({"frames": PIXELS[None], "times": np.array([np.inf])}, "not finite"),
        ({"frames": PIXELS[None], "regions": np.ones((1, 3))}, "regions has the shape"),
    ],
)
def test_a_wrong_batch_is_refused(tensors, words):
    with pytest.raises(InputError, match=words):
        FrameBatch.from_bytes(safetensors.numpy.save(tensors))
