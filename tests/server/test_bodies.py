"""Every form of body, and every way of giving options."""

import base64
import io
import json
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest

from framelane.media import decode
from framelane.wire import FrameBatch
from support.pictures import NAMES, encode, photos, plain, tops
from support.videos import encode_video

JPEGS = [encode(plain(number, 100 + 10 * number)) for number in range(12)]
VIDEO = encode_video([plain(number // 10) for number in range(30)], rate=10)


def curl(*arguments, stdin=None):
    command = ["curl", "-sS", "--noproxy", "*", *map(str, arguments)]
    return json.loads(subprocess.run(command, input=stdin, capture_output=True, check=True).stdout)


def forms(jpegs):
    named = [(f"f{number}.jpg", jpeg) for number, jpeg in enumerate(jpegs)]
    texts = [base64.b64encode(jpeg).decode() for jpeg in jpegs]
    pixels = np.concatenate([decode(jpeg).frames for jpeg in jpegs])
    tar, zipped, npy = io.BytesIO(), io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as a, zipfile.ZipFile(zipped, "w") as b:
        for name, jpeg in sorted(named):  # f10 before f2
            entry = tarfile.TarInfo(name)
            entry.size = len(jpeg)
            a.addfile(entry, io.BytesIO(jpeg))
            b.writestr(name, jpeg)
    np.save(npy, pixels)
    return {
        "multipart": {"files": named},
        "list": {"json": texts},
        "frames": {"json": {"frames": texts}},
        "instances": {"json": {"instances": [{"b64": text} for text in texts]}},
        "numbered": {"json": dict(sorted((str(n + 1), text) for n, text in enumerate(texts)))},
        "untyped JSON": {"body": json.dumps(texts).encode()},
        "tar": {"body": tar.getvalue()},
        "zip": {"body": zipped.getvalue()},
        "npy": {"body": npy.getvalue()},
        "encoded batch": {"body": FrameBatch(frames=jpegs).to_bytes()},
        "raw batch": {"body": FrameBatch(frames=list(pixels)).to_bytes()},
    }


def test_all_forms_of_the_same_frames_give_the_same_reply(post):
    expected = post("colours", b"".join(JPEGS)).json()
    assert tops(expected) == NAMES * 4
    assert len({result["labels"][0]["score"] for result in expected["results"]}) == 12
    for name, form in forms(JPEGS).items():
        assert post("colours", **form).json() == expected, name


def test_resnet_names_the_photographs_through_curl(engine, tmp_path):
    paths = [tmp_path / f"{number}.jpg" for number in range(3)]
    for path, photo in zip(paths, photos(), strict=True):
        path.write_bytes(encode(photo))
    clip = tmp_path / "clip.mp4"
    clip.write_bytes(encode_video([photo for photo in photos() for _ in range(5)], rate=5))
    url = f"{engine.url}/predictions/resnet18"
    parts = [word for n, path in enumerate(paths) for word in ("-F", f"f{n}=@{path}")]
    joined = b"".join(path.read_bytes() for path in paths)
    replies = [curl(*parts, url), curl("-T", "-", url, stdin=joined), curl("-T", clip, url)]
    for reply in replies:
        assert "cat" in tops(reply)[0]
        assert tops(reply)[1] == "espresso"
        assert len(reply["results"][2]["labels"]) == 5
    assert [(r["index"], r["time"]) for r in replies[2]["results"]] == [(0, 0), (5, 1), (10, 2)]
    assert curl("-F", f"video=@{clip}", url) == replies[2]


def test_a_video_gets_one_timed_answer_a_second(post):
    reply = post("colours", VIDEO).json()
    facts = {"kind": "video", "frames": 30, "width": 64, "height": 48, "duration": 3.0}
    assert (reply["model"], reply["source"], reply["warnings"]) == ("colours", facts, [])
    assert tops(reply) == NAMES


@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ("frames=3", [0, 14, 29]),
        ("fps=2&start=1&end=2.5", [10, 15, 20]),
        ("start=1", [10, 20]),
        ("every=12", [0, 12, 24]),
        ("indices=25,0,25,11", [25, 0, 25, 11]),
        ("times=2.05,0.5", [20, 5]),
    ],
)
def test_options_choose_frames_however_they_travel(post, options, indices):
    replies = [
        post("colours", VIDEO, options),
        post("colours", VIDEO, headers={"framelane-options": options}),
        post("colours", files={"video": VIDEO, "options": (None, options)}),
        post(f"colours/invoke?{options}", VIDEO, route="models"),
    ]
    for reply in replies:
        assert [result["index"] for result in reply.json()["results"]] == indices
        assert tops(reply.json()) == [NAMES[index // 10] for index in indices]


def test_top_k_and_threshold_cut_the_labels(post):
    for options, count in (("top_k=2", 2), ("threshold=0.5", 1), ("top_k=99", 3)):
        assert len(post("colours", JPEGS[0], options).json()["results"][0]["labels"]) == count


def test_a_stream_has_the_same_results_as_a_whole_reply(post):
    clip = encode_video([photo for photo in photos() for _ in range(4)])
    whole = post("resnet18", clip, "every=1").json()
    streamed = post("resnet18", clip, "every=1&stream=true", stream=True)
    assert streamed.headers["transfer-encoding"] == "chunked"
    assert json.loads(streamed.headers["Framelane-Source"]) == whole["source"]
    assert [json.loads(line) for line in streamed.iter_lines()] == whole["results"]


def test_a_model_describes_what_it_takes(post):
    facts = post("resnet18", b"", "describe=true").json()
    assert (facts["task"], len(facts["labels"])) == ("classify", 1000)
    assert (facts["input"]["size"], facts["input"]["resize"]) == ([224, 224], 235)
    assert facts["limits"]["request_bytes"] == 256 * 2**20
