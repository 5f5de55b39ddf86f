"""The stream's rules that need no server."""

import subprocess
import sys
from itertools import pairwise

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.client.flow.concurrency import ConcurrencyControl
from framelane.client.flow.stats import Stats
from framelane.client.http.addresses import redact
from framelane.client.http.retries import backoff
from framelane.client.sending.compressor import Compressor
from framelane.client.sending.shrinker import Shrinker
from framelane.client.sources.clock import LiveClock
from framelane.media import decode
from framelane.media.discovery import images_in
from framelane.media.geometry import Fit
from framelane.media.model_input import ModelInput
from framelane.media.sampling import Sampler
from framelane.wire import Options


def test_the_client_loads_without_torch():
    code = "import sys, framelane.client; sys.exit('torch' in sys.modules or 'ts' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("interpolation", ["bicubic", "bilinear"])
@pytest.mark.parametrize("full", [(720, 1280), (641, 361), (270, 480)])
def test_shrinking_gives_the_model_what_the_server_would(full, interpolation):
    fit = Fit(size=(224, 224), resize=235)
    frame = np.random.default_rng(0).integers(0, 256, (*full, 3), np.uint8)
    size = fit.scaled(full)
    tensor = torch.from_numpy(frame).permute(2, 0, 1)[None]
    scaled = torch.nn.functional.interpolate(tensor, size, mode=interpolation, antialias=True)
    shrinker = Shrinker(ModelInput(fit=fit, interpolation=interpolation), crop=True)
    assert shrinker.size_for(full) == size
    difference = shrinker.shrink(frame, size).astype(int) - scaled[0].permute(1, 2, 0).numpy()
    top, left, height, width = fit.window(size)
    assert np.abs(difference[top : top + height, left : left + width]).mean() < 0.6


def test_a_smooth_frame_goes_lossless_and_a_grainy_one_as_a_third_of_its_jpeg():
    rng, shrinker = (
        np.random.default_rng(0),
        Shrinker(ModelInput(fit=Fit(size=(224, 224), resize=235)), crop=True),
    )
    ramp = np.linspace(40, 200, 1280)[None, :, None] * np.ones((720, 1, 3))
    blobs = cv2.resize(rng.normal(0, 9, (240, 426, 3)), (1280, 720), interpolation=cv2.INTER_CUBIC)
    for frame, lossless in (
        (ramp.astype(np.uint8), True),
        ((ramp + blobs).astype(np.uint8), False),
    ):
        small = shrinker.shrink(frame, (235, 417))
        data = Compressor(None).compress(small, frame, (720, 1280), 0)
        assert np.array_equal(decode(data).frames[0], small) == lossless
        assert len(data) < len(cv2.imencode(".jpg", frame)[1]) / 3


def test_a_grainy_frame_goes_lossless_for_a_model_that_wants_it():
    frame = np.random.default_rng(0).integers(0, 256, (234, 416, 3), np.uint8)
    data = Compressor(None, lossless=True).compress(frame, frame, (720, 1280), 0)
    assert np.array_equal(decode(data).frames[0], frame)


def test_a_small_frame_is_never_enlarged():
    shrinker = Shrinker(ModelInput(fit=Fit(resize=235)), crop=True)
    assert shrinker.size_for((90, 160)) == (90, 160)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"fps": 2}, [0, 15, 30, 45]),
        ({"fps": 1000}, list(range(60))),
        ({"fps": 30}, list(range(60))),
        ({"fps": 2, "start": 0.2, "end": 1.2}, [6, 21]),
        ({"every": 20, "start": 0.1}, [3, 23, 43]),
        ({"keyframes": True, "fps": 1}, [0, 36]),
    ],
)
def test_sampling_as_frames_come(options, expected):
    sampler = Sampler(Options.parse(options))
    assert [n for n in range(60) if sampler.takes(round(n / 30, 3), n % 12 == 0)] == expected


def test_a_gap_is_not_made_up_for_with_a_burst():
    sampler = Sampler(Options(fps=1))
    assert [t for t in (0, 0.5, 60, 60.1, 60.2, 61) if sampler.takes(t)] == [0, 60, 61]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 5), st.none() | st.floats(-1e6, 1e6)), max_size=30))
def test_live_times_rise_and_stay_near_our_clock_whatever_the_camera_says(steps):
    clock, now, times = LiveClock(), 0, []
    for step, stamp in steps:
        now += step
        times.append(clock.time(now, stamp))
        assert abs(times[-1] - now) < 2.01
    assert all(a < b for a, b in pairwise(times))


@pytest.mark.parametrize(("link", "each"), [(0.002, 0.025), (0.4, 0.001), (0.002, 0.5)])
def test_the_concurrency_settles_near_the_budget_or_the_links_own_delay(link, each):
    concurrency, trips, rates = ConcurrencyControl(), [], []
    for _ in range(400):
        work_items = concurrency.requests * concurrency.batch
        trips.append(link + work_items * each)
        rates.append(work_items / trips[-1])
        concurrency.note(trips[-1], 0.2, backlog=True, alone=work_items == 1)
    assert max(trips[200:]) <= 2 * max(0.2, link + each)
    assert np.mean(rates[200:]) > 0.25 / each


def test_backoff_is_capped():
    assert backoff(0) <= 0.1 < 1 < backoff(10**6) <= 2


def test_percentiles_take_no_more_memory_as_they_go_on():
    stats = Stats()
    for n in range(50_000):
        stats.note_latency((n % 1000 + 1) / 1000)
    assert stats.to_dict()["latency_ms"] == pytest.approx({"p50": 500, "p99": 990}, rel=0.01)
    assert len(stats.latencies) < 700


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:hunter2@cam/live",
        "rtsp://me:a%40b%2Fhunter2%23@cam/live",
        "http://cam/video?user=me&pwd=hunter2",
        "http://cam/live.m3u8?X-Amz-Signature=hunter2&access_token=hunter2",
        "rtsp://cam/user=me&password=hunter2&channel=1",
        "rtsp://cam/user=me_password=hunter2_channel=1",
        "srt://cam:9000?passphrase=hunter2",
    ],
)
def test_secrets_are_taken_out_of_addresses(url):
    assert "hunter2" not in redact(url)
    assert "cam" in redact(url)


def test_a_raw_file_beside_its_photo_is_left_out_and_named(tmp_path):
    for name in ("1.NEF", "1.tif", "2"):
        (tmp_path / name).write_bytes(b"II*\0" + bytes(40))
    notices = []
    assert [path.name for path in images_in(tmp_path, notices.append)] == ["1.tif", "2"]
    assert notices[0].message.endswith("['1.NEF']")
