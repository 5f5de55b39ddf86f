"""Sources that can wait lose nothing."""

import io
import os
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from framelane.client import Client, ServerError
from framelane.media import probe
from framelane.wire import FrameBatch, InputError
from support.cameras import Gate, Site, balanced, need, wait_for
from support.spies import spied
from support.videos import encode_video, ffmpeg, jpeg, png, remux

AWKWARD = Path(__file__).parents[1] / "awkward"


def bright_square(size=(360, 640)):
    frame = np.zeros((*size, 3), np.uint8)
    frame[120:240, 280:400] = 255
    return frame


def test_a_file_is_answered_whole_and_in_order(client, video, colours):
    stream = client.stream("colours", video)
    results = list(stream)
    colours.check(results, range(60))
    assert [(r.source, r.time) for r in results] == [(str(video), n / 20) for n in range(60)]
    summary = balanced(stream)
    assert (summary["answered"], summary["dropped"]) == (60, {})
    assert 0 < summary["latency_ms"]["p50"] <= summary["latency_ms"]["p99"]


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize(
    "options", [{"fps": 3, "start": 0.4}, {"frames": 5}, {"keyframes": True}, {"indices": [9, 2]}]
)
def test_sampling_chooses_what_the_server_would(client, video, colours, options, passthrough):
    expected = client.predict("colours", video, **options).results
    results = list(client.stream("colours", video, passthrough=passthrough, **options))
    colours.check(results, [result.index for result in expected])
    assert [result.time for result in results] == [result.time for result in expected]


def test_folders_globs_and_arrays_run_side_by_side(client, video, colours, tmp_path):
    frames = colours.frames(12)
    for n, frame in enumerate(frames):
        (tmp_path / f"{n}.png").write_bytes(png(frame))

    def one_buffer():
        buffer = np.empty_like(frames[0])
        for frame in frames:
            buffer[:] = frame
            yield buffer

    sources = [tmp_path, f"{tmp_path}/*.png", frames, one_buffer()]
    results = list(stream := client.stream("colours", sources))
    names = [str(tmp_path), f"{tmp_path}/*.png", "frames", "frames#2"]
    assert list(balanced(stream)["sources"]) == names
    for name in names:
        colours.check([result for result in results if result.source == name], range(12))


def test_arrays_may_be_bgr(client, colours):
    frames = (frame[..., ::-1] for frame in colours.frames(6))
    colours.check(list(client.stream("colours", frames, bgr=True, every=2)), [0, 2, 4])


def test_a_bad_frame_fails_alone(client, colours, tmp_path):
    for n, frame in enumerate(colours.frames(5)):
        (tmp_path / f"{n}.jpg").write_bytes(jpeg(frame)[: 700 if n == 2 else None])
    arrays = [*colours.frames(2), np.zeros((4, 4)), *colours.frames(5)[3:]]
    for source in (tmp_path, arrays):
        results = list(stream := client.stream("colours", source))
        assert (results[2].index, results.pop(2).error is not None) == (2, True)
        colours.check(results, [0, 1, 3, 4])
        assert balanced(stream)["failed"] == 1


def test_a_bad_file_is_raised_once_the_others_are_done(client, video, tmp_path):
    (tmp_path / "notes.mp4").write_text("no video at all")
    results = []
    with pytest.raises(InputError, match=r"notes\.mp4: this is not an image or video"):
        results.extend(client.stream("colours", [tmp_path / "notes.mp4", video]))
    assert len(results) == 60


@pytest.mark.parametrize("kind", ["mp4", "mpegts", "mjpeg"])
def test_a_pipe_is_read_to_its_end(client, video, colours, kind):
    data = video.read_bytes()
    if kind != "mp4":
        data = remux(data, kind) if kind == "mpegts" else b"".join(map(jpeg, colours.frames(60)))
    reader, writer = os.pipe()

    def write():
        with open(writer, "wb") as pipe:
            pipe.write(data)

    threading.Thread(target=write).start()
    with open(reader, "rb") as pipe:
        colours.check(list(client.stream("colours", pipe)), range(60))


def test_frames_scaled_for_a_replaced_model_are_read_again_but_not_from_a_pipe(
    client, video, colours
):
    def stream(source):
        spy, earlier = spied(client), [{"identity": "earlier", "input": {"size": [8, 8]}}]
        describe = spy._connection.describe
        spy._connection.describe = lambda at: describe(at) | (earlier.pop() if earlier else {})
        return list(spy.stream("colours", source, indices=[1]))

    colours.check(stream(video), [1])
    [result] = stream(io.BytesIO(video.read_bytes()))  # its copy is removed once it has been read
    assert result.error.code == "model_replaced"


def test_a_finished_playlist_is_read_like_a_file(client, video, colours, tmp_path):
    need("ffmpeg")
    (tmp_path / "all.ts").write_bytes(ffmpeg("-c copy", "all.ts", video.read_bytes()))
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3.0,\nall.ts\n#EXT-X-ENDLIST\n"
    (tmp_path / "all.m3u8").write_text(playlist)
    with Site(tmp_path) as site:
        results = list(client.stream("colours", f"{site.url}/all.m3u8"))
    colours.check(results, range(60))
    assert [result.time for result in results] == [n / 20 for n in range(60)]


def test_a_missing_segment_is_reported(client, video, tmp_path, caplog):
    command = [need("ffmpeg"), "-v", "error", "-nostdin", "-i", video, "-c", "copy"]
    subprocess.run([*command, "-hls_time", "1", tmp_path / "part.m3u8"], check=True)
    (tmp_path / "part1.ts").unlink()
    with Site(tmp_path) as site:
        assert len(list(client.stream("colours", f"{site.url}/part.m3u8"))) == 40
    assert "no frames between 0.95 and 2 s" in caplog.text


def test_frames_are_shrunk_and_boxes_come_back_in_source_pixels(server):
    frame = bright_square()
    with Gate(server.url) as gate:
        [shrunk] = Client(gate.url).stream("bright_box", [frame])
        [whole] = Client(gate.url).stream("bright_box", [frame], shrink=False)
    sent = [FrameBatch.from_bytes(body).frames[0].shape[1] for body in gate.bodies]
    assert sent[0] < sent[1] == 640
    assert shrunk.boxes[0].box == pytest.approx(whole.boxes[0].box, abs=1)
    assert shrunk.boxes[0].box == pytest.approx((280, 120, 400, 240), abs=20)


def test_an_image_is_forwarded_only_when_that_is_cheaper(server, colours):
    small = jpeg(colours.frames(1, (24, 24))[0])
    noise = np.random.default_rng(0).integers(0, 255, (360, 640, 3), np.uint8)
    with Gate(server.url) as gate:
        assert len(list(Client(gate.url).stream("colours", [small, jpeg(noise)]))) == 2
    batches = sorted(map(FrameBatch.from_bytes, gate.bodies), key=lambda batch: batch.indices)
    sent = [frame for batch in batches for frame in batch.frames]
    assert sent[0] == small
    assert len(sent[1]) < len(jpeg(noise)) / 10


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("container", ["mp4", "mpegts"])
def test_passthrough_sends_gops(server, colours, tmp_path, codec, container, caplog):
    closed = {"x265-params": "open-gop=0:scenecut=0"} if codec == "libx265" else {"sc_threshold": 0}
    path = tmp_path / "video"
    path.write_bytes(
        encode_video(colours.frames(30), codec=codec, format=container, g=10, **closed)
    )
    with Gate(server.url) as gate:
        colours.check(list(Client(gate.url).stream("colours", path, passthrough=True)), range(30))
    assert [probe(body).frames for body in gate.bodies] == [10, 10, 10]
    assert not caplog.messages


@pytest.mark.parametrize(
    "name",
    ["open_gop.mp4", "trimmed.mp4", "rotated_90.mp4", "anamorphic.mp4", "variable_rate.mp4",
     "mid_gop.ts", "size_change.ts", "raw.h264", "browser.webm", "cut_short.mp4"],
)  # fmt: skip
def test_passthrough_answers_awkward_files_as_the_server_does(client, name):
    expected = client.predict("bright_box", AWKWARD / name, every=1).results
    results = list(client.stream("bright_box", AWKWARD / name, passthrough=True, shrink=False))
    assert [(r.index, r.time) for r in results] == [(r.index, r.time) for r in expected]
    for result, wanted in zip(results, expected, strict=True):
        boxes = [[side for box in r.boxes for side in box.box] for r in (result, wanted)]
        assert boxes[0] == pytest.approx(boxes[1], abs=7)


def test_only_changes_skips_noise_but_not_a_small_thing_or_a_slow_drift(client):
    noise = np.random.default_rng(0).normal(100, 6, (30, 360, 640, 1))
    frames = np.repeat(noise, 3, axis=3).astype(np.uint8)
    frames[10:, 200:212, 300:312] = 200
    frames[20:] += np.arange(10, dtype=np.uint8)[:, None, None, None] * 2
    stream = client.stream("colours", frames, only_changes=True)
    first, thing, drift = (result.index for result in stream)
    assert (first, thing, drift > 22) == (0, 10, True)
    assert balanced(stream)["dropped"] == {"unchanged": 27}


@pytest.mark.parametrize(
    ("window", "hop", "dropped"),
    [
        (4, 1, {}),
        (8, 3, {"incomplete_window": 1}),
        (4, 7, {"between_windows": 12, "incomplete_window": 2}),
        (40, 1, {}),
    ],
)
def test_windows_are_those_of_the_server(client, window, hop, dropped):
    levels = [*range(20, 230, 14), *range(230, 20, -14)]
    frames = np.stack([np.full((48, 64, 3), level, np.uint8) for level in levels])
    expected = client.predict("motion", frames, window=window, hop=hop).results
    results = list(stream := client.stream("motion", frames, window=window, hop=hop))
    assert [(r.index, r.indices) for r in results] == [(r.index, r.indices) for r in expected]
    assert [r.labels[0].label for r in results] == [r.labels[0].label for r in expected]
    assert balanced(stream)["dropped"] == dropped


@pytest.mark.parametrize("passthrough", [False, True])
def test_a_batch_is_split_after_a_413(server, video, colours, passthrough):
    def rule(body, headers):
        too_large = (
            b"ftyp" in body[:8] if passthrough else len(FrameBatch.from_bytes(body).frames) > 1
        )
        return (413, b"") if too_large else None

    with Gate(server.url, rule) as gate:
        stream = Client(gate.url).stream("colours", video, passthrough=passthrough)
        colours.check(list(stream), range(60))
    assert any(rule(body, None) for body in gate.bodies)
    assert balanced(stream)["bytes_sent"] == sum(map(len, gate.bodies))


def test_a_full_server_and_a_lost_worker_cost_no_frame(server, video, colours):
    answers = iter([(503, b"{}"), None, (500, b"{}"), None, (507, b"{}"), (503, b"{}")])
    with Gate(server.url, lambda *_: next(answers, None)) as gate:
        colours.check(list(Client(gate.url).stream("colours", video)), range(60))
    assert len(gate.connections) <= 8


def test_a_frame_that_kills_the_worker_fails_alone(server, colours, monkeypatch):
    monkeypatch.setattr("framelane.client.sending.link.backoff", lambda failures: 0)

    def rule(body, headers):
        return (500, b"{}") if 5 in FrameBatch.from_bytes(body).indices else None

    with Gate(server.url, rule) as gate:
        results = list(stream := Client(gate.url).stream("colours", colours.frames(12)))
    assert results.pop(5).error.code == "internal"
    colours.check(results, [n for n in range(12) if n != 5])
    assert balanced(stream)["failed"] == 1
    assert sum(bool(rule(body, None)) for body in gate.bodies) <= 4


def test_a_token_that_expires_ends_the_stream(server, video):
    with Gate(server.url, lambda *_: (401, b"")) as gate:
        stream = Client(gate.url, token="old").stream("colours", video)
        with pytest.raises(ServerError, match="expired"):
            list(stream)
    assert balanced(stream)["answered"] == 0


def test_a_slow_caller_holds_up_the_reading_and_leaving_ends_it(client, colours):
    read = []

    def endless():
        while True:
            read.append(1)
            yield colours.frames(1)[0]

    for _ in client.stream("colours", endless()):
        time.sleep(0.7)
        assert len(read) < 100
        break
    wait_for(lambda: not any(t.name.startswith("framelane-") for t in threading.enumerate()))


@pytest.mark.parametrize(
    ("model", "source", "options", "message"),
    [
        ("colours", None, {"max_latncy": 1}, "did you mean max_latency"),
        ("colours", None, {"quality": 0}, "quality is 0"),
        ("colours", None, {"window": 4}, "for clip models"),
        ("colours", None, {"passthrough": True, "only_changes": True}, "keep one"),
        ("motion", None, {"only_changes": True}, "clip model"),
        ("colours", [], {}, "no source"),
        ("colours", "rtsp://127.0.0.1/live", {"frames": 4}, "needs a whole file"),
        ("colours", io.BytesIO(), {}, "empty"),
        ("colours", np.zeros((2, 8, 8, 3), np.uint8), {"fps": 2}, "no times"),
    ],
)
def test_mistakes_are_named(client, video, model, source, options, message):
    with pytest.raises(InputError, match=message):
        list(client.stream(model, video if source is None else source, **options))
