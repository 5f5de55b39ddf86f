"""Small bodies that would cost a great deal: JSON of many objects, and videos of many frames."""

import base64
import json
import tracemalloc

import numpy as np
import pytest

from framelane.media import decode, probe
from framelane.media.images.bundles import parse_json
from framelane.wire import FrameBatch, InputError, Limits
from support.videos import encode_video, jpeg, numbered


def as_header(text):
    return len(text).to_bytes(8, "little") + text


BODIES = {
    "objects": lambda: b"[" + b"{}," * 10**7 + b"{}]",
    "lists": lambda: b'{"frames": [' + b"[[]]," * 6 * 10**6 + b"[]]}",
    "numbers": lambda: b"[" + b"1.5," * 7 * 10**6 + b"1]",
    "keys": lambda: b"{" + b'"key":"a",' * 3 * 10**6 + b'"b":1}',
    "header": lambda: as_header(b'{"__metadata__":{"framelane":"[' + b"{}," * 10**7 + b'{}]"}}'),
    "escapes": lambda: as_header(
        b'{"__metadata__":{"framelane":"[' + rb"\u007b}\u002c" * 2 * 10**6 + b'{}]"}}'
    ),
}


@pytest.mark.parametrize("kind", BODIES)
def test_json_that_is_huge_as_objects_is_refused_unparsed(kind):
    body = BODIES[kind]()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="parsed_bytes") as caught:
            decode(body)
        assert tracemalloc.get_traced_memory()[1] < 2 * len(body)
    finally:
        tracemalloc.stop()
    assert caught.value.code == "too_large"


def test_many_real_frames_and_large_results_still_parse():
    frame = jpeg(numbered(1, (32, 48)))
    wrapped = [{"data": {"b64": base64.b64encode(frame).decode()}}] * 20_000
    assert probe(json.dumps({"instances": wrapped}).encode()).frames == 20_000
    assert probe(FrameBatch(frames=[frame] * 10_000).to_bytes()).frames == 10_000
    results = json.dumps([{"embedding": [0.5] * 512}] * 2000).encode()
    assert len(parse_json(results, Limits(parsed_bytes=2**30))) == 2000


@pytest.mark.parametrize("format", ["h264", "mp4", "matroska"])
def test_the_length_of_a_video_is_limited_unless_it_is_a_file(format, tmp_path):
    data = encode_video([np.zeros((16, 16, 3), np.uint8)] * 50, format=format)
    assert probe(data, limits=Limits(video_frames=50)).frames == 50
    with pytest.raises(InputError, match=r"video_frames \(49\)") as caught:
        probe(data, limits=Limits(video_frames=49))
    assert caught.value.code == "too_large"
    (tmp_path / "long").write_bytes(data)
    assert probe(tmp_path / "long", limits=Limits(video_frames=49)).frames == 50
