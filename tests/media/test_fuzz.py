"""Mutated bodies of every kind: only InputError may escape.

FUZZ_EXAMPLES sets how many each body gets, for a longer run.
"""

import base64
import functools
import io
import json
import os
import tarfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from framelane.media import decode, probe, read_video
from framelane.wire import FrameBatch, InputError, Limits, Notice, Result, Source
from support.videos import ffmpeg, jpeg, numbered, numbered_video, png, remux

AWKWARD = Path(__file__).parents[1] / "awkward"
LIMITS = Limits(frame_pixels=10**6, decode_bytes=2**26, seconds=20)
FRAME = numbered(3, (16, 32))
bounded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 30)),
    suppress_health_check=list(HealthCheck),
)


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def write_tar(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name in ("é.png", "b.png"):
            entry = tarfile.TarInfo(name)
            entry.size = len(png(FRAME))
            archive.addfile(entry, io.BytesIO(png(FRAME)))
        end = file.tell()
    file.truncate(end + 1024)


def write_zip(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("é.png", "b.png"):
            archive.writestr(zipfile.ZipInfo(name), png(FRAME), zipfile.ZIP_DEFLATED)


def video(codec, format, **options):
    return lambda: numbered_video(8, (32, 64), codec=codec, format=format, g=4, **options)


def batch():
    return FrameBatch(
        frames=[png(FRAME), FRAME[:2, :2]],
        indices=[3, 5],
        times=[0.5, 1],
        regions=[(0, 0, 4, 4)] * 2,
        warnings=[Notice("a", "b")],
        results=[Result(index=1, time=0.1, error=Notice("c", "d"))],
        source=Source(kind="video", frames=9, width=32, height=16),
    ).to_bytes()


STORED = ["exif_6.jpg", "two_pictures.jpg", "motion_photo.jpg", "progressive.jpg", "still.webp",
          "trimmed.mp4", "open_gop.mp4", "rotated_90.mp4", "packed_b_frames.avi"]  # fmt: skip
BODIES = {
    **{name: (AWKWARD / name).read_bytes for name in STORED},
    "jpegs": lambda: jpeg(FRAME) * 2,
    "pngs": lambda: png(FRAME) * 2,
    "bmps": lambda: cv2.imencode(".bmp", FRAME[:4, :4])[1].tobytes() * 2,
    "tar": lambda: written(write_tar),
    "zip": lambda: written(write_zip),
    "npy": lambda: written(lambda file: np.save(file, FRAME[None, :2, :2])),
    "json": lambda: json.dumps(
        {"frames": [{"b64": base64.b64encode(png(FRAME)).decode()}]}
    ).encode(),
    "batch": batch,
    "h264": video("libx264", "h264"),
    "h264-flv": video("libx264", "flv"),
    "h264-mkv": video("libx264", "matroska"),
    "h264-fragments": lambda: remux(video("libx264", "mp4")(), "mp4", movflags="frag_keyframe"),
    "hevc": video("libx265", "hevc"),
    "hevc-ts": video("libx265", "mpegts"),
    "mpeg1-ps": video("mpeg1video", "mpeg", rate=25),
    "mpeg2-ts": video("mpeg2video", "mpegts", bf=2),
    "vp8": video("libvpx", "webm"),
    "vp9": video("libvpx-vp9", "ivf"),
    "av1": video("libsvtav1", "mp4"),
    "wmv": video("wmv2", "asf"),
    "gif": video("gif", "gif", pix_fmt="rgb8"),
    "ogv": lambda: ffmpeg("-s 64x32 -t 0.5 -fflags +bitexact", "a.ogv"),
}
SOUNDS = {
    "wav": lambda: (AWKWARD / "tone.wav").read_bytes()[:400],
    "mp4": lambda: ffmpeg("-f lavfi -i sine=r=8000 -s 64x32 -t 0.4", "a.mp4"),
}

pieces = st.binary(min_size=1, max_size=4) | st.sampled_from(
    [b"\0" * 4, b"\xff" * 4, b"\x7f\xff\xff\xff", b"\0\0\x01", b"\xff\xd8\xff", b"-", b"9", b"["]
)
# Headers and indexes lie at the ends, so those get more than their share.
places = st.integers(-700, 700) | st.integers(0, 2**16)
edits = st.lists(
    st.tuples(st.sampled_from(["set"] * 5 + ["insert", "remove", "cut"]), places, pieces),
    min_size=1,
    max_size=4,
)


@functools.cache
def made(make):
    return make()


def mutated(make, changes):
    data = bytearray(made(make))
    for how, place, piece in changes:
        at = place % (len(data) + 1)
        end = {"insert": at, "cut": len(data)}.get(how, at + len(piece))
        data[at:end] = piece if how in ("set", "insert") else b""
    return bytes(data)


@pytest.mark.parametrize("name", BODIES)
@bounded
@given(changes=edits, choice=st.sampled_from([{}, {"frames": 3, "size": (8, 8)}, {"fps": 2}]))
def test_a_mutated_body_decodes_or_is_refused(name, changes, choice):
    data = mutated(BODIES[name], changes)
    with suppress(InputError):
        clip = decode(data, threads=1 + len(changes) % 2, limits=LIMITS, **choice)
        assert len(clip.frames) == len(clip.indices) == len(clip.times) > 0
        assert (clip.frames.dtype, clip.frames.shape[3]) == (np.uint8, 3)
        json.dumps(probe(data, limits=LIMITS).to_dict(), allow_nan=False)


@pytest.mark.parametrize("name", SOUNDS)
@bounded
@given(changes=edits)
def test_mutated_sound_is_read_or_refused(name, changes):
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        frames, sound, _ = read_video(mutated(SOUNDS[name], changes), limits=LIMITS)
        assert (frames.ndim, sound.ndim) == (4, 2)
