"""Bodies that hold many frames, and bodies that are refused."""

import base64
import gzip
import io
import json
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from framelane.media import decode
from framelane.wire import FrameBatch, InputError, Limits
from support.decoded import codes, numbers
from support.videos import jpeg, numbered, png

FRAMES = np.stack([numbered(n) for n in range(12)])
JPEGS = [jpeg(frame) for frame in FRAMES]
TEXTS = [base64.b64encode(data).decode() for data in JPEGS]
FILES = dict(sorted((f"clip/f{n}.jpg", data) for n, data in enumerate(JPEGS)))


def tar(files, format=tarfile.PAX_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npy_header(shape):
    file = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue() + bytes(100)


def as_json(value):
    return json.dumps(value).encode()


BODIES = {
    "jpegs": b"".join(JPEGS),
    "pngs": b"".join(map(png, FRAMES)),
    "tar": tar(FILES),
    "gnu tar": tar({"x" * 120 + name: data for name, data in FILES.items()}, tarfile.GNU_FORMAT),
    "tar from a Mac": tar({"clip/._f0.jpg": b"\0\5\26\7", ".DS_Store": b"x", **FILES}),
    "zip": zipped({"clip/": b"", "__MACOSX/clip/f0.jpg": b"x", **FILES}),
    "zip with previews": zipped(
        {f"clip/{left}/f0.jpg": JPEGS[0] for left in ("@eaDir", ".ipynb_checkpoints")} | FILES
    ),
    "stored zip": zipped({name[:-4]: data for name, data in FILES.items()}, zipfile.ZIP_STORED),
    "npy": npy(FRAMES),
    "npy by column": npy(np.asfortranarray(FRAMES)),
    "json list": as_json(TEXTS),
    "json frames": b"\xef\xbb\xbf \n" + as_json({"frames": TEXTS}),
    "json instances": as_json({"instances": [{"data": {"b64": text}} for text in TEXTS]}),
    "json numbered": as_json(dict(sorted((str(n + 1), text) for n, text in enumerate(TEXTS)))),
    "json data urls": as_json([f"data:image/jpeg;base64,{text}" for text in TEXTS]),
    "safetensors": safetensors.numpy.save({"frames": FRAMES}),
    "batch": FrameBatch(frames=[*JPEGS[:6], *FRAMES[6:]]).to_bytes(),
}


@pytest.mark.parametrize("name", BODIES)
def test_every_frame_comes_in_order(name):
    clip = decode(BODIES[name], threads=1)
    assert numbers(clip) == clip.indices == list(range(12))
    assert (clip.times, clip.warnings) == ([None] * 12, [])
    chosen = decode(BODIES[name], indices=[10, 2, 10], threads=2)
    assert np.array_equal(chosen.frames, clip.frames[[10, 2, 10]])


def test_a_batch_keeps_its_indices_and_times():
    body = FrameBatch(frames=JPEGS[:3], indices=[10, 20, 30], times=[1, 2, 3]).to_bytes()
    clip = decode(body, start=2)
    assert (clip.indices, clip.times, numbers(clip)) == ([20, 30], [2, 3], [1, 2])


@pytest.mark.parametrize("pack", [tar, zipped])
def test_a_stray_file_is_named_and_a_bad_frame_fails_alone(pack):
    clip = decode(pack({"0.jpg": JPEGS[0], "1.jpg": b"oops", "2.jpg": JPEGS[2], "a.txt": b"hi"}))
    assert (clip.indices, codes(clip)) == ([0, 2], {"skipped", "damaged"})
    assert "a.txt" in clip.warnings[0].message


def test_a_cut_tar_is_answered_as_far_as_it_goes():
    whole = tar({f"{n}.jpg": data for n, data in enumerate(JPEGS)})
    for end in (whole.index(b"5.jpg"), whole.index(b"5.jpg") + 900):
        clip = decode(whole[:end])
        assert (numbers(clip), codes(clip)) == ([0, 1, 2, 3, 4], {"damaged"})


REFUSED = {
    "empty": (b"", "bad_request"),
    "text": (b"hello, this is no video\n" * 50, "unsupported"),
    "noise": (np.random.default_rng(0).bytes(50_000), "unsupported"),
    "zeros": (bytes(5000), "unsupported"),
    "html": (b"<!doctype html><title>404</title>", "unsupported"),
    "pdf": (b"%PDF-1.4\n" + JPEGS[0], "unsupported"),
    "pickle": (pickle.dumps(FRAMES), "unsupported"),
    "pickle in npy": (npy(np.array([{}], object)), "unsupported"),
    "pickle in zip": (zipped({"model/data.pkl": pickle.dumps(1)}), "unsupported"),
    "gzip": (gzip.compress(BODIES["tar"]), "unsupported"),
    "bzip2 zip": (zipped(FILES, zipfile.ZIP_BZIP2), "unsupported"),
    "float npy": (npy(FRAMES.astype(np.float32)), "unsupported"),
    "channels first": (npy(FRAMES.transpose(0, 3, 1, 2)), "unsupported"),
    "cut npy": (BODIES["npy"][:-5], "damaged"),
    "cut zip": (BODIES["zip"][:-200], "damaged"),
    "cut json": (BODIES["json list"][:-5], "bad_request"),
    "repeated key": (b'{"1": "AA", "1": "AA"}', "bad_request"),
    "other json": (b'{"video": 1}', "bad_request"),
    "deep json": (b"[" * 100_000, "bad_request"),
    "not base64": (b'["***"]', "bad_request"),
    "empty list": (b"[]", "no_frames"),
    "empty npy": (npy(FRAMES[:0]), "no_frames"),
    "empty zip": (zipped({}), "no_frames"),
    "no image in tar": (tar({"a.txt": b"hi"}), "no_frames"),
    "huge npy frame": (npy_header((1, 16000, 16000, 3)), "too_large"),
    "long npy": (npy_header((10**9, 100, 100, 3)), "too_large"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(name):
    body, code = REFUSED[name]
    with pytest.raises(InputError) as caught:
        decode(body)
    assert caught.value.code == code
    assert len(caught.value.message) < 400


@pytest.mark.parametrize("pack", [tar, zipped])
@pytest.mark.parametrize("limit", ["request_bytes", "decode_bytes"])
def test_members_are_held_to_the_limits(pack, limit):
    body = pack({"a.jpg": JPEGS[0] + bytes(2**21)})
    with pytest.raises(InputError, match=limit) as caught:
        decode(body, limits=Limits(**{limit: 2**20}))
    assert caught.value.code == "too_large"


def test_a_zip_that_understates_a_size_inflates_no_more_than_it_states():
    body = bytearray(zipped({"a.jpg": JPEGS[0] + bytes(2**24)}))
    at = body.rindex(b"PK\x01\x02") + 24
    body[at : at + 4] = (100).to_bytes(4, "little")
    with pytest.raises(InputError) as caught:
        decode(body)
    assert caught.value.code == "damaged"
