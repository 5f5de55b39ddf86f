"""A video shows the same picture from a pipe or an address as it does as a file."""

import io
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest

from framelane.media import decode
from support.cameras import Site
from support.videos import ffmpeg, remux

REPORTED = Path(__file__).parents[1] / "reported"
CLAP = (REPORTED / "crop_clap.mp4").read_bytes()


def cropped_twice():
    """The container and the H.264 header both state the same crop."""
    margins = "crop_top=24:crop_bottom=24:crop_left=16:crop_right=16"
    inner, file = ffmpeg(f"-c copy -bsf:v h264_metadata={margins}", "a.mp4", CLAP), io.BytesIO()
    with (
        av.open(io.BytesIO(CLAP)) as outer,
        av.open(io.BytesIO(inner)) as given,
        av.open(file, "w", "matroska") as made,
    ):
        stream = made.add_stream_from_template(outer.streams.video[0], opaque=True)
        stream.codec_context.extradata = given.streams.video[0].codec_context.extradata
        for packet in given.demux():
            if packet.size:
                packet.stream = stream
                made.mux(packet)
    return file.getvalue()


def turned_jpegs():
    jpegs = ffmpeg("-c:v mjpeg", "a.mov", CLAP)
    return ffmpeg("-c copy -metadata:s:v rotate=90 -movflags faststart", "a.mov", jpegs)


def half_transparent():
    frame = np.full((96, 160, 4), 30, np.uint8)
    frame[:, :80, 3] = 255
    with av.open(file := io.BytesIO(), "w", "webm") as container:
        stream = container.add_stream("libvpx-vp9", 10, {"auto-alt-ref": "0"})
        stream.height, stream.width, stream.pix_fmt = 96, 160, "yuva420p"
        for picture in [*(av.VideoFrame.from_ndarray(frame, "rgba") for _ in range(3)), None]:
            container.mux(stream.encode(picture))
    return file.getvalue()


VIDEOS = {
    "alpha": half_transparent,
    "matroska": lambda: (REPORTED / "crop_matroska.mkv").read_bytes(),
    "fragmented": lambda: remux(CLAP, "mp4", movflags="frag_keyframe+empty_moov"),
    "twice": cropped_twice,
    "jpegs": turned_jpegs,
}


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("name", VIDEOS)
def test_every_way_in_gives_the_files_picture(client, tmp_path, name, passthrough):
    (path := tmp_path / "video").write_bytes(VIDEOS[name]())
    wanted = decode(path).frames
    assert wanted.shape[1:3] == ((192, 144) if name == "jpegs" else (96, 160))
    with Site(tmp_path) as site, subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        sources = {"file": path, "pipe": cat.stdout, "address": f"{site.url}/video"}
        results = list(client.stream("bright_box", sources, pixels=True, passthrough=passthrough))
    for source in sources:
        found = [result.pixels for result in results if result.source == source]
        assert np.array_equal(found, wanted), source
