"""Clean files in many codecs and containers: every frame, no warning, and the planned path."""

import pytest

from support.decoded import check_video
from support.videos import ffmpeg, numbered, numbered_video, remux

H264 = {"g": 10, "sc_threshold": 0, "bf": 3, "b_strategy": 0}


def x264(params="", **settings):
    return {**H264, "x264-params": params, **settings}


def x265(params, **settings):
    params = f"keyint=10:min-keyint=10:scenecut=0:b-adapt=0:{params}"
    return {"codec": "libx265", "preset": "ultrafast", "x265-params": params, **settings}


def mpeg(codec, format, **settings):
    return {"codec": codec, "format": format, "g": 9, "bf": 2, "b": "1M", **settings}


def simple(codec, format, **settings):
    return {"codec": codec, "format": format, "g": 10, "b": "2M", **settings}


PLANNED = {
    **{f"h264-{format}": x264(format=format) for format in ("mp4", "mov", "matroska", "flv")},
    **{f"h264-{format}": x264(format=format) for format in ("mpegts", "avi", "nut", "3gp")},
    **{f"h264-{format}": x264(format=format) for format in ("asf", "vob", "ismv")},
    **{f"h264-open-{f}": x264("open-gop=1", format=f) for f in ("mp4", "matroska", "mpegts")},
    "h264-baseline": {"profile": "baseline", "g": 10},
    "h264-deep-pyramid": x264("bframes=16:b-pyramid=normal:ref=6", g=30),
    "h264-slices": x264("slices=4:aud=1"),
    "h264-mbaff": x264("interlaced=1"),
    "h264-10-bit-422": x264(pix_fmt="yuv422p10le"),
    "h264-444-matrices": x264("cqm=jvt", pix_fmt="yuv444p"),
    "h264-rgb": x264(codec="libx264rgb", pix_fmt="rgb24"),
    "h264-all-intra": {"g": 1},
    "hevc-closed": x265("open-gop=0"),
    **{f"hevc-open-{f}": x265("open-gop=1", format=f) for f in ("mp4", "matroska", "mpegts")},
    "hevc-layers": x265("bframes=3:temporal-layers=3:rc-lookahead=10"),
    "hevc-two-layers": x265("bframes=3:temporal-layers=2", format="matroska"),
    "hevc-radl": x265("open-gop=0:radl=2:bframes=3"),
    "hevc-10-bit": x265("repeat-headers=1", pix_fmt="yuv420p10le", format="mov"),
    **{f"mpeg2-{f}": mpeg("mpeg2video", f) for f in ("mpegts", "vob", "matroska", "mov", "avi")},
    "mpeg1": mpeg("mpeg1video", "mpeg", rate=25),
    **{f"mpeg4-{f}": mpeg("mpeg4", f) for f in ("mp4", "avi", "matroska", "mpegts")},
    "vp8": simple("libvpx", "webm"),
    **{f"vp9-{f}": simple("libvpx-vp9", f, **{"cpu-used": 5}) for f in ("webm", "mp4", "ivf")},
    **{f"av1-{f}": {"codec": "libsvtav1", "format": f, "g": 10} for f in ("webm", "mp4")},
    **{f"mjpeg-{f}": simple("mjpeg", f, pix_fmt="yuvj420p") for f in ("avi", "mov", "matroska")},
    "prores": {"codec": "prores", "format": "mov", "pix_fmt": "yuv422p10le"},
    "raw-avi": {"codec": "rawvideo", "format": "avi", "pix_fmt": "bgr24"},
    "y4m": {"codec": "rawvideo", "format": "yuv4mpegpipe"},
    "flv1": simple("flv", "flv"),
    "msmpeg4": simple("msmpeg4", "avi"),
    "ffv1": simple("ffv1", "matroska"),
    "png-mov": {"codec": "png", "format": "mov", "pix_fmt": "rgb24"},
}


@pytest.mark.parametrize("name", PLANNED)
def test_ordinary_video(name):
    settings = PLANNED[name]
    check_video(numbered_video(**settings), rate=settings.get("rate", 10), planned=True)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("-c:v libx264 -pix_fmt yuv420p -g 10", "camcorder.m2ts"),
        ("-c:v libx264 -pix_fmt yuv420p -g 10", "h264.mpg"),
        ("-c:v libx264 -pix_fmt yuv420p -g 10 -movflags +negative_cts_offsets", "a.mp4"),
        ("-c:v libx264 -pix_fmt yuv420p -g 10 -use_editlist 0", "a.mp4"),
        ("-c:v libx264 -pix_fmt yuv420p -g 10 -output_ts_offset 3.3", "late.mp4"),
        ("-c:v libx264 -pix_fmt yuv420p -g 10 -output_ts_offset 95441", "clock_wraps.ts"),
        ("-c:v libx264 -pix_fmt yuv420p -g 10 -movflags dash+global_sidx", "dash.mp4"),
        ("-c:v libx264 -pix_fmt yuv420p -g 10 -live 1", "live.mkv"),
        ("-c:v libx264 -pix_fmt yuv420p -g 8 -intra-refresh 1", "refresh.mp4"),
        ("-c:v libx264 -pix_fmt yuv420p -g 8 -intra-refresh 1 -bf 0", "refresh.ts"),
        ("-c:v libx265 -pix_fmt yuv420p -x265-params intra-refresh=1:keyint=8", "refresh.mkv"),
        ("-c:v libtheora -g 10 -q:v 8", "theora.ogv"),
        ("-c:v libaom-av1 -cpu-used 8 -g 12 -pix_fmt yuv420p", "aom.mkv"),
        ("-c:v wmv2 -g 10 -q:v 3", "windows.wmv"),
        ("-c:v qtrle", "screen.mov"),
        ("-f lavfi -i sine=d=3 -c:v libvpx -seekable 0", "piped.webm"),
        ("-f lavfi -i sine=d=3 -c:v wmv2 -q:v 2 -seekable 0", "piped.wmv"),
        ("-c:v mpeg4 -q:v 2 -seekable 0", "piped.avi"),
        ("-plays 0", "moving.apng"),
        ("-vf split[a][b];[a]palettegen[p];[b][p]paletteuse", "moving.gif"),
    ],
)
def test_video_from_the_ffmpeg_command(arguments, name):
    check_video(ffmpeg(arguments, name))


@pytest.mark.parametrize("name", ["a.avi", "a.mp4", "a.mkv"])
def test_xvid_with_b_frames(name):
    # The encoder is never flushed, so it keeps two frames to itself.
    data = ffmpeg("-c:v libxvid -bf 2 -g 10 -q:v 3", name)
    check_video(data, [*range(27), 29], rate=None, warns=None)


@pytest.mark.parametrize("codec", ["mpeg1video", "mpeg2video"])
@pytest.mark.parametrize("format", ["mpeg", "mpegts"])
def test_mpeg_with_no_b_frames(codec, format):
    data = numbered_video(100, (64, 96), rate=25, codec=codec, format=format, b="1M")
    check_video(data, range(100), size=(64, 96), rate=25, planned=True)


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_hidden_reference_frames_are_not_counted(codec, tmp_path):
    settings = f"-c:v {codec} -pix_fmt yuv420p -auto-alt-ref 1 -lag-in-frames 16 -g 24 -b:v 300k"
    settings += f" -cpu-used 4 -passlogfile {tmp_path}/log"
    frames = [numbered(n) for n in range(50)]
    ffmpeg(f"{settings} -pass 1", "first.webm", frames)
    check_video(ffmpeg(f"{settings} -pass 2", "second.webm", frames), range(50), planned=True)


@pytest.mark.parametrize(
    "settings",
    [
        x264(format="h264"),
        x264("open-gop=1", format="h264"),
        x265("open-gop=1", format="hevc"),
        mpeg("mpeg2video", "mpeg2video"),
        mpeg("mpeg4", "m4v"),
        {"codec": "libsvtav1", "format": "obu", "g": 10},
    ],
    ids=lambda settings: settings["format"],
)
def test_a_stream_with_no_container_has_estimated_times(settings):
    rate = None if settings["format"] == "obu" else 10
    check_video(numbered_video(**settings), rate=rate, warns=["estimated_times"], planned=True)


@pytest.mark.parametrize("format", ["mp4", "matroska", "mpegts"])
def test_a_stream_too_large_to_keep_is_demuxed_again(format, monkeypatch):
    monkeypatch.setattr("framelane.media.video.container.KEPT_BYTES", 1000)
    check_video(remux(numbered_video(**x264("open-gop=1")), format), planned=True)


@pytest.mark.parametrize("format", ["mp4", "matroska", "mpegts", "avi", "flv"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_very_short_video(format, count):
    check_video(numbered_video(count, format=format), range(count))


@pytest.mark.parametrize("settings", [x264(g=300), x265("keyint=300:log2-max-poc-lsb=4")])
def test_picture_order_counts_that_wrap(settings):
    data = numbered_video(70, (64, 96), **settings)
    check_video(data, range(70), size=(64, 96), tolerance=None, planned=True)
