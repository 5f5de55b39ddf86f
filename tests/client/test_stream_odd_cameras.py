"""Cameras that bend the standards."""

import subprocess
from itertools import islice, pairwise

import numpy as np
import pytest

from framelane.client.sources.clock import LiveClock
from framelane.client.sources.http_pictures import NoPictures, PictureReply
from framelane.media.sampling import Sampler
from framelane.wire import InputError, Options
from support.cameras import (
    MjpegCamera,
    RawCamera,
    Site,
    balanced,
    need,
    unused_port,
)
from support.videos import jpeg, png

MULTIPART = "multipart/x-mixed-replace;boundary=edge"
TYPE = b"Content-Type: image/jpeg\r\n"
FRAMINGS = {
    "standard": b"--edge\r\n" + TYPE + b"Content-Length: %d\r\n\r\n%b\r\n",
    "boundary after the picture": TYPE + b"Content-Length: %d\r\n\r\n%b\r\n--edge\r\n",
    "no line ends": b"--edge" + TYPE + b"Content-Length: %d\r\n\r\n%b",
    "no dashes": b"edge\r\n" + TYPE + b"Content-Length: %d\r\n\r\n%b\r\n",
    "image/jpg": b"--edge\r\nContent-Type: image/jpg\r\nContent-Length: %d\r\n\r\n%b\r\n",
    "no type": b"--edge\r\nContent-Length: %d\r\n\r\n%b\r\n",
}


@pytest.fixture
def jpegs(colours):
    return [jpeg(frame) for frame in colours.frames(3)]


def first(count, client, url, **settings):
    """The first results of a live source, and its summary."""
    with client.stream("colours", url, max_latency=30, duration=20, **settings) as stream:
        results = list(islice(stream, count))
    assert len(results) == count
    return results, balanced(stream)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_mjpeg_is_read_however_it_is_framed(client, jpegs, colours, framing, caplog):
    parts = [FRAMINGS[framing] % (len(picture), picture) for picture in jpegs]
    with RawCamera(MULTIPART, [parts * 300]) as camera:
        results, summary = first(6, client, camera.url)
    colours.check(results, range(6))
    assert (summary["reconnects"], caplog.text) == (0, "")
    assert camera.requests == (1 if framing == "standard" else 2)


@pytest.mark.parametrize("step", [1, 7, 1000, 10**6])
def test_pictures_are_found_wherever_the_pieces_are_cut(jpegs, colours, step):
    exif = b"Exif\0\0" + jpegs[1]
    with_thumbnail = b"\xff\xd8\xff\xe1" + (len(exif) + 2).to_bytes(2) + exif + jpegs[0][2:]
    pictures = [jpegs[0], with_thumbnail, png(colours.frames(1)[0]), with_thumbnail]
    data = b"".join(b"--x\n\n" + picture for picture in pictures)
    pieces = (data[at : at + step] for at in range(0, len(data), step))
    assert list(PictureReply(pieces, 0)) == pictures


def test_a_cut_picture_costs_the_next_one_nothing(jpegs):
    pieces = [b"--x\n\n" + picture for picture in (jpegs[0][:-9], jpegs[1])]
    cut, whole = PictureReply(iter(pieces), 0)
    assert cut.startswith(jpegs[0][:-9])
    assert whole == jpegs[1]


def test_a_page_or_a_videos_cover_is_no_picture(jpegs):
    for data in (b"", b"<html>Log in</html>", b"\0\0\0\x18ftypisom" + jpegs[0]):
        with pytest.raises(NoPictures):
            PictureReply(iter([data]), len(data))


@pytest.mark.parametrize(
    ("path", "encode", "sized"),
    [("a.jpg", jpeg, True), ("a.JPEG", jpeg, False), ("a.cgi?n=1", jpeg, True), ("a", png, True)],
)
def test_a_snapshot_is_asked_for_again(client, colours, path, encode, sized, caplog):
    replies = [[encode(frame)] for frame in colours.frames(3)]
    with RawCamera(f"image/{encode.__name__}", replies, sized) as camera:
        results, summary = first(4, client, f"{camera.url}/{path}")
    names = [result.labels[0].label for result in results]
    assert all(a != b for a, b in pairwise(names))
    assert [result.index for result in results] == [0, 1, 2, 3]
    assert (summary["reconnects"], caplog.text) == (0, "")


def test_a_snapshot_is_asked_for_only_as_often_as_fps_needs(client, jpegs, colours):
    with RawCamera("image/jpeg", [[picture] for picture in jpegs]) as camera:
        results, _ = first(3, client, f"{camera.url}/a.jpg", fps=3)
    colours.check(results, range(3))


def test_a_video_behind_a_pictures_name_is_read_as_video(client, video, colours, tmp_path):
    command = [need("ffmpeg"), "-v", "error", "-i", video, "-c", "copy", "-f", "matroska"]
    subprocess.run([*command, tmp_path / "a.jpg"], check=True)
    with Site(tmp_path) as site:
        results = list(client.stream("colours", f"{site.url}/a.jpg", every=20))
    colours.check(results, [0, 20, 40])


@pytest.mark.parametrize("burst", [0, 15])
@pytest.mark.parametrize("step", [0, -0.3, -1.5, -5, 3600, "stands still"])
def test_fps_goes_on_when_the_cameras_clock_steps(step, burst):
    clock, sampler, taken = LiveClock(), Sampler(Options(fps=5)), []
    for n in range(80):
        stamp = min(n, 22) / 10 if step == "stands still" else n / 10 + step * (n >= 22)
        if sampler.takes(clock.time(max(n, burst) / 10, stamp)):
            taken.append(n)
    assert set(np.diff([*taken, 80])) <= {1, 2, 3}
    assert len(taken) == pytest.approx(40, abs=1)


def test_packets_out_of_order_are_no_step_of_the_clock():
    clock = LiveClock()
    for n, shown in enumerate([0, 3, 1, 2, 6, 4, 5]):
        clock.time(n / 10, shown / 10, in_order=False)
    assert clock.time(0.7, 0.7) == 0.7


def test_times_run_on_where_a_piped_recording_starts_again(client, video, caplog):
    command = [need("ffmpeg"), "-v", "error", "-i", video, "-c", "copy", "-f", "mpegts", "-"]
    twice = ["sh", "-c", '"$@"; "$@"', "sh", *command]
    with subprocess.Popen(twice, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as writer:
        results = list(client.stream("colours", writer.stdout, fps=1))
    assert [(r.index, r.time) for r in results] == [(20 * n, n) for n in range(6)]
    assert "steps back" in caplog.text


@pytest.mark.parametrize("password", ["a#b", "a/b", "a?b", "a@b:c", "100%", "ü [+]", "12#a/b"])
def test_a_password_works_as_typed(client, jpegs, password):
    with MjpegCamera(jpegs, login=f"127.0.0.1:{password}") as camera:
        # The user is loopback, so that an address which is misread leads nowhere else.
        url = camera.url.replace("://", f"://127.0.0.1:{password}@")
        [result], _ = first(1, client, url)
    assert result.source == camera.url.replace("://", "://***@")


def test_srt_is_refused_with_a_way_out(client):
    with pytest.raises(InputError, match=r"cannot read SRT.*ffmpeg -i") as caught:
        list(client.stream("colours", f"srt://127.0.0.1:{unused_port()}"))
    assert caught.value.code == "unsupported"
