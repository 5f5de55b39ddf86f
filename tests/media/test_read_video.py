"""`read_video` as a stand-in for torchvision's."""

import io
import subprocess
import sys
import wave
from fractions import Fraction

import numpy as np
import pytest
import torch

from framelane.media import decode, read_video
from framelane.wire import InputError
from support.videos import ffmpeg, number_on, numbered_video

RAMP = np.arange(48_000, dtype=np.int16).reshape(-1, 2)  # three seconds of stereo at 8 kHz


def wav():
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((2, 2, 8000, 0, "NONE", ""))
        sound.writeframes(RAMP.tobytes())
    return file.getvalue()


@pytest.fixture(scope="module")
def movie(tmp_path_factory):
    folder = tmp_path_factory.mktemp("movie")
    (folder / "a.wav").write_bytes(wav())
    path = folder / "a.mov"
    path.write_bytes(ffmpeg(f"-i {folder}/a.wav -c copy", "a.mov", numbered_video(g=10)))
    return path


def shown(video):
    return [number_on(frame) for frame in video.numpy()]


def test_everything_from_any_source(movie):
    data = movie.read_bytes()
    for source in (movie, str(movie), data, io.BytesIO(data)):
        video, audio, info = read_video(source)
        assert video.dtype == torch.uint8
        assert np.array_equal(video, decode(data).frames)
        assert np.array_equal(audio, RAMP.T)
        assert info == {"video_fps": 10.0, "audio_fps": 8000}


def test_channels_first(movie):
    video = read_video(movie, output_format="TCHW")[0]
    assert torch.equal(video, read_video(movie)[0].permute(0, 3, 1, 2))


@pytest.mark.parametrize("backend", ["pyav", "cv2"])
@pytest.mark.parametrize(
    ("start", "end", "unit", "frames"),
    [
        (0.5, 1.0, "sec", range(5, 11)),
        (0.55, 0.75, "sec", range(5, 8)),
        (Fraction(29, 10), None, "sec", [29]),
        (0, 0, "sec", [0]),
        (2.5, float("inf"), "sec", range(25, 30)),
        (np.float32(0.7), torch.tensor(0.9), "sec", range(7, 10)),
        (5 * 1024, 10 * 1024, "pts", range(5, 11)),
        (9, 10, "sec", []),
    ],
)
def test_a_range_includes_both_ends(movie, start, end, unit, frames, backend):
    assert shown(read_video(movie, start, end, unit, backend=backend)[0]) == list(frames)


@pytest.mark.parametrize("span", [(0.5, 1.0, "sec"), (5 * 1024, 10 * 1024, "pts")])
def test_the_sound_covers_the_same_range(movie, span):
    assert np.array_equal(read_video(movie, *span)[1], RAMP[4000:8000].T)


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.ts"])
def test_compressed_sound_is_float(name):
    _, audio, info = read_video(ffmpeg("-f lavfi -i sine=d=3:r=48000 -ac 2 -r 25 -s 64x32", name))
    assert audio.shape[0] == 2
    assert audio.shape[1] == pytest.approx(3 * 48000, abs=2048)
    assert info["audio_fps"] == 48000
    assert audio.dtype == (torch.int16 if name == "a.ts" else torch.float32)


def test_a_silent_video():
    _, audio, info = read_video(numbered_video(3))
    assert (audio.shape, info) == ((1, 0), {"video_fps": 10.0})


@pytest.mark.parametrize("backend", ["pyav", "cv2"])
def test_sound_alone(backend):
    video, audio, info = read_video(wav(), backend=backend)
    assert (video.shape, video.dtype, info) == ((0, 1, 1, 3), torch.uint8, {"audio_fps": 8000})
    assert np.array_equal(audio, RAMP.T)
    assert np.array_equal(read_video(wav(), 100, 300)[1], RAMP[100:300].T)


def test_there_is_no_cap_on_the_frame_count():
    data = numbered_video(10_050, (16, 16), codec="rawvideo", format="avi")
    assert read_video(data)[0].shape == (10_050, 16, 16, 3)


def test_opencv_gives_the_same_pictures(movie):
    ours, theirs = (read_video(movie, backend=name) for name in ("pyav", "cv2"))
    assert (ours[0].int() - theirs[0].int()).abs().float().mean() < 2
    assert ours[2] == theirs[2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"start_pts": 5, "end_pts": 2}, "end_pts should be larger than start_pts"),
        ({"start_pts": "soon"}, "must be numbers"),
        ({"pts_unit": "ms"}, "pts, sec"),
        ({"output_format": "CTHW"}, "THWC, TCHW"),
        ({"backend": "decord"}, "pyav, cv2"),
    ],
)
def test_bad_arguments(movie, arguments, words):
    with pytest.raises(InputError, match=words):
        read_video(movie, **arguments)


def test_damage_is_a_warning():
    data = numbered_video(format="matroska")
    with pytest.warns(RuntimeWarning, match="damaged"):
        assert 0 < len(read_video(data[: len(data) * 3 // 4])[0]) < 30


def test_importing_it_does_not_import_torch():
    code = "import sys; from framelane.media import read_video; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
