"""`decode`, `iter_frames` and `probe`: their sources, options and results."""

import io
import os
import threading

import numpy as np
import psutil
import pytest

from framelane.media import decode, iter_frames, probe
from framelane.wire import InputError, Limits
from support.decoded import numbers
from support.videos import jpeg, numbered, numbered_video

VIDEO = numbered_video(g=10, sc_threshold=0)


@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ({"frames": 1}, [15]),
        ({"frames": 4}, [0, 10, 19, 29]),
        ({"frames": 99, "end": 0.3}, [0, 1, 2]),
        ({"frames": 2, "start": 1, "end": 2}, [10, 19]),
        ({"fps": 2}, [0, 5, 10, 15, 20, 25]),
        ({"fps": 1, "start": 0.55}, [5, 15, 25]),
        ({"fps": 1000, "end": 0.2}, [0, 1]),
        ({"every": 12, "start": 0.1}, [1, 13, 25]),
        ({"indices": np.array([9, 0, 9])}, [9, 0, 9]),
        ({"times": [2, 0.55, 2.99]}, [20, 5, 29]),
        ({"keyframes": True}, [0, 10, 20]),
        ({"keyframes": True, "frames": 2}, [0, 20]),
        ({"keyframes": True, "fps": 0.6}, [0, 20]),
    ],
)
def test_choices(options, indices):
    clip = decode(VIDEO, **options)
    assert clip.indices == numbers(clip) == indices
    assert clip.times == [index / 10 for index in indices]
    frames = list(iter_frames(VIDEO, **options))
    assert [frame.index for frame in frames] == indices
    assert np.array_equal([frame.pixels for frame in frames], clip.frames)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"indices": [30]}, "bad_option", "0 to 29"),
        ({"times": [3.5]}, "bad_option", "0 to 3 s"),
        ({"frames": 2, "fps": 1}, "bad_option", "keep one"),
        ({"frame": 2}, "bad_option", "did you mean frames"),
        ({"size": (0, 5)}, "bad_option", "height, width"),
        ({"size": 224}, "bad_option", "height, width"),
        ({"threads": 0}, "bad_option", "1 or more"),
        ({"threads": 1.5}, "bad_option", "1 or more"),
        ({"start": 5}, "no_frames", "lasts 3 s"),
        ({"size": (16000, 16000)}, "too_large", "frame_pixels"),
        ({"size": (9000, 9000)}, "too_large", "decode_bytes"),
        ({"limits": Limits(frame_pixels=1000)}, "too_large", "frame_pixels"),
        ({"limits": Limits(decode_bytes=10**6)}, "too_large", "iter_frames"),
        ({"limits": Limits(seconds=1e-9)}, "too_large", "deadline"),
    ],
)
def test_refusals(options, code, words):
    with pytest.raises(InputError, match=words) as caught:
        decode(VIDEO, **options)
    assert caught.value.code == code


@pytest.mark.parametrize("size", [(1, 1), (3, 2000), (225, 399), (64, 96)])
def test_any_size(size):
    assert decode(VIDEO, frames=2, size=size).frames.shape == (2, *size, 3)


def test_every_kind_of_source(tmp_path):
    path = tmp_path / "wrong_suffix.jpg"
    path.write_bytes(VIDEO)
    offset = io.BytesIO(b"abc" + VIDEO)
    offset.seek(3)
    reading, writing = os.pipe()
    os.write(writing, VIDEO)
    os.close(writing)
    with path.open("rb") as file, open(reading, "rb") as pipe:
        for source in (bytearray(VIDEO), memoryview(VIDEO), path, str(path), file, offset, pipe):
            assert numbers(decode(source, every=9)) == [0, 9, 18, 27]
    with pytest.raises(TypeError, match="binary file"):
        decode(io.StringIO("text"))
    with pytest.raises(FileNotFoundError):
        decode(tmp_path / "absent.mp4")


def test_probe():
    assert probe(VIDEO).to_dict() == {
        "kind": "video", "frames": 30, "width": 192, "height": 128, "duration": 3.0, "fps": 10.0,
        "container": "mov", "codec": "h264", "keyframes": [0, 10, 20], "warnings": [],
    }  # fmt: skip
    still = probe(jpeg(numbered(1)) * 2)
    assert (still.kind, still.frames, still.width, still.duration) == ("images", 2, 192, None)


@pytest.mark.parametrize("body", [VIDEO, jpeg(numbered(1)) * 30], ids=["video", "jpegs"])
def test_stopping_early_leaves_no_thread_or_descriptor(body, tmp_path):
    path = tmp_path / "body"
    path.write_bytes(body)
    threads, descriptors = set(threading.enumerate()), psutil.Process().num_fds()
    frames = iter_frames(path, threads=3)
    next(frames)
    assert set(threading.enumerate()) > threads
    frames.close()
    assert set(threading.enumerate()) <= threads
    assert psutil.Process().num_fds() <= descriptors
