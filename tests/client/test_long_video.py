"""A video past a request's limits gets the reply that it would have got within them."""

import io
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml

from framelane.local.client import LocalClient
from framelane.wire import InputError
from support.pictures import spot
from support.scenes import darting
from support.spies import spied
from support.videos import encode_video

AWKWARD = Path(__file__).parents[1] / "awkward"
COUNTING = {"lines": "gate:0.5,0,0.5,1", "zones": "middle:0.3,0,0.7,0,0.7,1,0.3,1"}


@pytest.fixture(scope="module")
def load(store, tmp_path_factory):
    """Gives a client for which "model" is a small archive with other settings in its config."""
    loaded = {}
    with ExitStack() as stack:

        def load(name, **settings):
            if (key := f"{name} {settings}") in loaded:
                return loaded[key]
            path = tmp_path_factory.mktemp("limited") / "model.mar"
            with zipfile.ZipFile(store / f"{name}.mar") as old, zipfile.ZipFile(path, "w") as new:
                for entry in old.namelist():
                    data = old.read(entry)
                    if entry == "framelane.yaml":
                        data = yaml.safe_dump(yaml.safe_load(data) | settings)
                    new.writestr(entry, data)
            loaded[key] = stack.enter_context(LocalClient(path.parent))
            return loaded[key]

        yield load


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    """A spot that crosses a noisy frame and comes back in 8 seconds, in two codecs."""
    noise = np.random.default_rng(0).integers(0, 90, (80, 48, 64, 3), np.uint8)
    lefts = [*range(6, 46), *range(46, 6, -1)]
    frames = np.maximum(noise, [spot((x, 16, x + 12, 32), 1, (48, 64)) for x in lefts])
    folder = tmp_path_factory.mktemp("walks")
    (folder / "h264.mp4").write_bytes(encode_video(frames, g=8, bf=2, sc_threshold=0, crf=8))
    (folder / "mpeg4.mp4").write_bytes(encode_video(frames, codec="mpeg4"))
    return folder / "h264.mp4", folder / "mpeg4.mp4"


def agree(whole, limited, video, **options):
    bodies = []
    limited = spied(limited, lambda body, _: bodies.append(body))
    expected = whole.predict("model", video, **options)
    assert limited.predict("model", video, **options).to_dict() == expected.to_dict()
    assert len(bodies) > 1, "it fitted in one request"
    return expected, bodies[1:]


@pytest.mark.parametrize(
    "limits", [{"results": 7}, {"request_bytes": 40_000}, {"video_frames": 20}]
)
def test_tracks_and_counts_are_joined_across_parts(load, walks, limits):
    whole, limited = load("bright_box"), load("bright_box", limits=limits)
    reply, parts = agree(whole, limited, walks[0], fps=5, **COUNTING)
    assert len(reply.summary["tracks"]) == 1
    assert reply.summary["lines"] == {"gate": {"left": 1, "right": 1}}
    assert reply.summary["zones"]["middle"]["visits"] == 2
    assert all(part[4:8] == b"ftyp" for part in parts), "H.264 goes as it is, not as pixels"


def test_bytes_and_open_files_go_in_parts_too(load, walks):
    whole, limited = load("bright_box"), load("bright_box", limits={"video_frames": 20})
    data, progress = walks[0].read_bytes(), []
    reply, _ = agree(whole, limited, data, fps=5, **COUNTING)
    ask = partial(limited.predict, "model", fps=5, **COUNTING)
    assert ask(io.BytesIO(data), on_progress=lambda *counts: progress.append(counts)) == reply
    assert progress[0] < progress[-1] == (40, 40)


def test_records_and_speeds_are_those_of_one_request(load, walks):
    whole, limited = load("bright_box"), load("bright_box", limits={"results": 7})
    ground = [[0, 0, 0, 0], [1, 0, 10, 0], [1, 1, 10, 8], [0, 1, 0, 8]]
    reply, _ = agree(whole, limited, walks[0], fps=5, end=4, ground=ground, **COUNTING)
    assert reply.summary["tracks"][0]["speed_kmh"] == pytest.approx(5.6, abs=0.3)


def test_any_codec_and_any_choice_of_frames(load, walks):
    whole, limited = load("bright_box"), load("bright_box", limits={"results": 7})
    for video in walks:
        assert len(agree(whole, limited, video)[0].results) == 8  # the default is one a second
        agree(whole, limited, video, frames=9, start=1.25, end=7, track=True)
        agree(whole, limited, video, indices=[70, 3, 41, 3, 40, 79, 0, 20], **COUNTING)


def test_the_archives_defaults_hold_for_the_whole_video(load, walks):
    defaults = {"every": 3, "start": 1, **COUNTING}
    whole = load("bright_box", defaults=defaults)
    limited = load("bright_box", defaults=defaults, limits={"results": 9})
    assert agree(whole, limited, walks[0])[0].summary["lines"]["gate"] == {"left": 1, "right": 1}
    assert agree(whole, limited, walks[0], track=False)[0].summary is None


def test_a_clip_models_windows_span_parts(load, walks):
    whole, limited = load("motion"), load("motion", limits={"video_frames": 20, "results": 4})
    agree(whole, limited, walks[0])
    for video in walks:
        agree(whole, limited, video, window=7, hop=5, segments=True)


def test_awkward_and_damaged_videos(load, walks, tmp_path):
    whole, limited = load("colours"), load("colours", limits={"results": 4})
    data = bytearray(walks[0].read_bytes())
    data[len(data) // 2 : len(data) // 2 + 2000] = bytes(2000)
    (tmp_path / "damaged.mp4").write_bytes(data)
    assert agree(whole, limited, tmp_path / "damaged.mp4", every=1)[0].warnings
    for name in ("rotated_90.mp4", "trimmed.mp4", "size_change.ts"):
        agree(whole, limited, AWKWARD / name, every=1, segments=True)


def test_what_parts_cannot_mend_is_refused(load, walks):
    limited = load("colours", limits={"results": 4})
    with pytest.raises(InputError, match="track is for a detector"):
        limited.predict("model", walks[0], track=True)
    with pytest.raises(InputError, match=r"limit results.*stages of its own"):
        spied(limited, own_stages=True).predict("model", walks[0])
    with pytest.raises(InputError, match="frame_pixels"):
        load("colours", limits={"frame_pixels": 1000}).predict("model", walks[0])


def test_adaptive_is_summed_over_the_parts(load, tmp_path):
    path = tmp_path / "still.mp4"
    path.write_bytes(encode_video([spot((8, 16, 20, 32), 1, (48, 64))] * 80, g=10))
    model = load("bright_box", limits={"results": 30})
    reply = model.predict("model", path, every=1, adaptive=True, track=True)
    counts = reply.summary["adaptive"]
    assert counts["saved"] == sum(result.estimated for result in reply.results) > 60
    assert (counts["frames"], counts["agreement"], len(reply.summary["tracks"])) == (80, 1, 1)


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_a_video_whose_tracking_would_be_thinned_goes_in_parts(load, tmp_path, codec):
    (video := tmp_path / "darts.mp4").write_bytes(
        encode_video(darting(), codec=codec, rate=30, g=30)
    )
    reply = load("bright_box", limits={"results": 20}).predict("model", video, **COUNTING)
    assert (reply.summary["lines"], reply.warnings) == ({"gate": {"left": 0, "right": 4}}, [])
    assert 52 <= len(reply.results) < 120
    assert all(
        result.time == pytest.approx(result.index / 30, abs=1e-3) for result in reply.results
    )
