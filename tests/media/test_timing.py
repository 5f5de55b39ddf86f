"""Which frames a file shows and when: rates, edit lists, bad timestamps, joins and streams."""

import io
import random
from fractions import Fraction

import av
import numpy as np
import pytest

from framelane.media import decode, probe
from support.decoded import check_choosing, check_video, codes, numbers
from support.videos import encode_video, ffmpeg, jpeg, numbered, numbered_video, remux

GOPS = {"g": 10, "sc_threshold": 0, "bf": 2, "b_strategy": 0}
X265 = "keyint=10:min-keyint=10:scenecut=0:b-adapt=0:bframes=3"
CODECS = {
    "h264": GOPS,
    "h264-open": {**GOPS, "bf": 3, "x264-params": "open-gop=1"},
    "hevc-open": {"codec": "libx265", "preset": "ultrafast", "x265-params": X265},
    "mpeg2": {"codec": "mpeg2video", "g": 9, "bf": 2, "b": "1M"},
    "mpeg4": {"codec": "mpeg4", "g": 9, "bf": 2, "b": "1M"},
}
GAPS = [0, 1, 2, 3, 7, 8, 15, 16, 17, 29]


def with_gaps(codec, name):
    keep = "+".join(f"eq(n,{n})" for n in GAPS)
    return ffmpeg(f"""-vf "select='{keep}'" -vsync vfr -c:v {codec} -g 4""", name)


@pytest.mark.parametrize(
    ("codec", "name"),
    [("libx264", "a.mkv"), ("libx265", "a.mov"), ("libvpx", "a.webm"), ("libx264", "a.ts"),
     ("libx264", "a.flv"), ("mpeg4 -q:v 2", "a.avi"), ("mjpeg -q:v 2", "a.avi"), ("gif", "a.gif"),
     ("wmv2 -q:v 2", "a.wmv")],
)  # fmt: skip
def test_variable_frame_rate(codec, name):
    data = with_gaps(codec, name)
    check_video(data, GAPS, tolerance=None)
    assert numbers(decode(data, times=[0.69, 0.7, 2.8])) == [3, 7, 17]


@pytest.mark.parametrize("codec", ["libx264", "mpeg4 -q:v 2 -bf 2"])
def test_avi_cannot_time_b_frames_at_a_variable_rate(codec):
    check_video(with_gaps(codec, "a.avi"), GAPS, rate=None, warns=["estimated_times"])


@pytest.mark.parametrize("rate", [Fraction(30000, 1001), 60, 24])
@pytest.mark.parametrize("format", ["mp4", "matroska", "flv", "mpegts"])
def test_the_native_rate_chooses_every_frame_once(rate, format):
    data = numbered_video(40, (32, 64), rate=rate, format=format)
    assert decode(data, fps=float(rate)).indices == list(range(40))
    assert decode(data, fps=float(rate / 2)).indices == list(range(0, 40, 2))
    assert decode(data, times=[float(n / rate) for n in range(40)]).indices == list(range(40))
    assert probe(data).fps == pytest.approx(float(rate), abs=0.005)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("first", [4, 13])
def test_an_edit_list_hides_the_start(codec, first):
    data = ffmpeg(f"-ss {first / 10} INPUT -c copy", "a.mov", numbered_video(**CODECS[codec]))
    check_video(data, range(first, 30), planned=True)


def with_edits(mp4, edits):
    """An MP4 that has its index at the end, with an edit list of (start, length) in frames."""
    at = mp4.rindex(b"elst") - 4
    old, delay = (int.from_bytes(mp4[at + skip : at + skip + 4]) for skip in (0, 20))
    rows = [(length * 100, delay + start * 1024, 1 << 16) for start, length in edits]
    table = np.array([0, len(rows), *np.ravel(rows)], ">u4").tobytes()
    data = bytearray(mp4[:at] + (len(table) + 8).to_bytes(4) + b"elst" + table + mp4[at + old :])
    for parent in (b"moov", b"trak", b"edts"):
        place = data.rindex(parent) - 4
        length = int.from_bytes(data[place : place + 4]) + len(table) + 8 - old
        data[place : place + 4] = length.to_bytes(4)
    return bytes(data)


@pytest.mark.parametrize("codec", ["h264", "h264-open", "hevc-open"])
@pytest.mark.parametrize(
    "edits", [[(0, 14)], [(5, 12)], [(2, 5), (22, 6)], [(21, 5), (3, 5)], [(1, 3), (6, 3)]], ids=str
)
def test_an_edit_list_cuts_the_end_and_the_middle(codec, edits):
    shows = [n for start, length in edits for n in range(start, start + length)]
    clip = check_video(with_edits(numbered_video(**CODECS[codec]), edits), shows, rate=None)
    np.testing.assert_allclose(clip.times[: edits[0][1]], np.arange(edits[0][1]) / 10)
    assert np.all(np.diff(clip.times) > 0)


@pytest.mark.parametrize("codec", ["h264", "hevc-open", "mpeg4"])
@pytest.mark.parametrize("format", ["mp4", "matroska", "mpegts"])
def test_timestamps_in_decoding_order(codec, format):
    def stamp(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = round(number / 10 / packet.time_base)
        return packets

    data = remux(numbered_video(format=format, **CODECS[codec]), format, stamp)
    check_video(data, warns=["estimated_times"])


@pytest.mark.parametrize("fault", ["shuffled", "repeated", "all the same"])
@pytest.mark.parametrize("settings", [{"bf": 0}, {"bf": 2}, {"codec": "libvpx"}], ids=str)
def test_timestamps_that_are_wrong(fault, settings):
    def stamp(packets):
        stamps = [packet.pts for packet in packets]
        if fault == "shuffled":
            stamps[3:9] = random.Random(1).sample(stamps[3:9], 6)
        else:
            stamps = [pts // 200 * 200 if fault == "repeated" else 0 for pts in stamps]
        for packet, pts in zip(packets, stamps, strict=True):
            packet.pts, packet.dts = pts, 0
        return packets

    data = remux(numbered_video(format="matroska", g=10, **settings), "matroska", stamp)
    clip = check_video(data, rate=None, tolerance=None, warns=["estimated_times"])
    assert np.all(np.diff(clip.times) > 0)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("size", [(128, 192), (192, 320)])
def test_transport_streams_joined_end_to_end(codec, size):
    first = numbered_video(15, format="mpegts", **CODECS[codec])
    later = (numbered(n, size) for n in range(15, 30))
    second = encode_video(later, format="mpegts", **CODECS[codec])
    check_video(first + second, warns=["estimated_times"])


@pytest.mark.parametrize(
    ("codec", "format"), [("libvpx", "webm"), ("libvpx-vp9", "webm"), ("mjpeg", "matroska")]
)
def test_a_size_change_as_a_browser_records_it(codec, format):
    pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    settings = {"codec": codec, "format": format, "pix_fmt": pix_fmt, "b": "1M"}
    small = encode_video((numbered(n, (64, 96)) for n in range(6, 12)), **settings)
    with av.open(io.BytesIO(small)) as container:
        later = [(bytes(p), p.is_keyframe) for p in container.demux() if p.size]

    def append(packets):
        for number, (data, key) in enumerate(later, 6):
            packet = av.Packet(data)
            packet.pts = packet.dts = number * 100
            packet.time_base, packet.is_keyframe = Fraction(1, 1000), key
            packets.append(packet)
        return packets

    check_video(remux(numbered_video(6, **settings), format, append), range(12))


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("format", ["mpegts", "matroska", "mp4"])
def test_a_start_in_mid_gop(codec, format):
    whole = numbered_video(format=format, **CODECS[codec])
    first = probe(whole).keyframes[1]
    data = remux(whole, format, lambda packets: packets[3:], use_editlist="0")
    clip = check_video(data, range(first, 30), warns=["skipped"], planned=True)
    assert np.array_equal(clip.frames, decode(whole).frames[first:])


@pytest.mark.parametrize("codec", ["h264-open", "hevc-open", "mpeg2", "mpeg4"])
def test_a_start_at_an_open_gop_leaves_out_the_frames_that_lead_it(codec):
    def from_second_key(packets):
        return packets[[n for n, packet in enumerate(packets) if packet.is_keyframe][1] :]

    whole = numbered_video(format="mpegts", **CODECS[codec])
    first = probe(whole).keyframes[1]
    check_video(remux(whole, "mpegts", from_second_key), range(first, 30), warns=None)


def test_frames_that_an_intra_refresh_has_not_yet_covered_are_reported():
    whole = numbered_video(g=8, bf=0, **{"intra-refresh": 1})
    check_video(ffmpeg("-ss 1.2 INPUT -c copy", "a.mp4", whole), range(15, 30), warns=["skipped"])


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_colour_tags_that_change_in_mid_stream(codec):
    tagged = "-vf scale=out_color_matrix=bt709:out_range=pc -colorspace bt709 -color_range pc"
    parts = [
        ffmpeg(
            f"{tags} -c:v {codec} -pix_fmt yuv420p -g 5", "a.ts", [*map(numbered, range(n, n + 10))]
        )
        for n, tags in ((0, ""), (10, tagged), (20, ""))
    ]
    clip = check_video(b"".join(parts), warns=["estimated_times"], planned=True)
    assert np.array_equal(clip.frames, np.concatenate([decode(part).frames for part in parts]))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv"])
def test_files_of_two_sizes_joined_without_encoding(name, tmp_path):
    (tmp_path / "a").write_bytes(numbered_video(15, g=5))
    (tmp_path / "b").write_bytes(
        encode_video((numbered(n, (192, 288)) for n in range(15, 30)), g=5)
    )
    parts = f"file {tmp_path}/a\nfile {tmp_path}/b\n".encode()
    check_video(ffmpeg("-f concat -safe 0 INPUT -c copy", name, parts), planned=True)


@pytest.mark.parametrize("codec", CODECS)
def test_a_transport_stream_that_starts_at_any_byte(codec):
    whole = numbered_video(format="mpegts", **CODECS[codec])
    data = whole[len(whole) // 5 + 17 :]
    clip = decode(data)
    assert 10 <= len(clip.frames) < 30
    assert np.array_equal(clip.frames, decode(whole).frames[-len(clip.frames) :])
    check_choosing(data, clip)


@pytest.mark.parametrize("key", [True, False])
@pytest.mark.parametrize("settings", [GOPS, {"codec": "libvpx-vp9", "g": 10}], ids=str)
@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_an_index_that_is_wrong_about_keyframes(key, settings, format):
    def mark(packets):
        for packet in packets:
            packet.is_keyframe = key
        return packets

    check_video(remux(numbered_video(**settings), format, mark))


def test_a_header_that_miscounts():
    data = bytearray(numbered_video(codec="mpeg4", format="avi", b="1M"))
    for name, offset in ((b"avih", 24), (b"strh", 40)):
        at = data.index(name) + offset
        data[at : at + 4] = (77).to_bytes(4, "little")
    check_video(data)


@pytest.mark.parametrize(
    ("name", "poster"),
    [
        ("a.mp4", "-map 1 -map 0 -c copy -disposition:0 attached_pic"),
        ("a.mkv", "-map 1 -map 0 -c copy"),
        ("a.mov", "-map 1 -map 0 -c copy"),
        ("a.mkv", "-attach {} -metadata:s:t mimetype=image/jpeg -map 0 -c copy"),
    ],
)
def test_a_poster_is_not_the_video(name, poster, tmp_path):
    path = tmp_path / "cover.jpg"
    path.write_bytes(jpeg(numbered(99, (400, 600))))
    check_video(ffmpeg(f"-i {path} {poster.format(path)}", name, numbered_video(6)), range(6))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("order", ["-map 1 -map 0", "-map 0 -map 1"])
def test_the_largest_of_several_streams_is_the_video(name, order, tmp_path):
    preview = tmp_path / "preview.mp4"
    preview.write_bytes(encode_video(numbered(n, (32, 48)) for n in range(50, 60)))
    check_video(ffmpeg(f"-i {preview} {order} -c copy", name, numbered_video(6)), range(6))


@pytest.mark.parametrize("name", ["a.mov", "a.mkv", "a.ts", "a.flv", "a.avi", "a.mpg", "a.wmv"])
def test_sound_first_and_odd_tags(name):
    tags = "-metadata title=caf\udce9 -metadata:s:v handler_name=\udcff -timecode 01:00:00:00"
    data = ffmpeg(f"-f lavfi -i sine=d=4 -map 1 -map 0 -vf fps=25 -q:v 2 {tags}", name)
    clip = decode(data)
    assert sorted(set(numbers(clip))) == list(range(30))
    np.testing.assert_allclose(np.diff(clip.times[1:]), 0.04, atol=0.002)
    assert not codes(clip)
