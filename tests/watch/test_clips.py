"""Clips: what they hold, which events share one, and that a browser plays them."""

import base64
from contextlib import closing
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from framelane.watch.clips import ClipMaker, ClipRecorder
from framelane.watch.clips.packets import packets_of_recording
from framelane.watch.store import EventStore
from support.browser import QUIET
from support.cameras import need
from support.videos import numbered_video
from support.watching import frames_of

FORMS = {
    "H.264 with B-frames": {"g": 10, "bf": 2, "sc_threshold": 0},
    "Annex B": {"g": 10, "bf": 2, "sc_threshold": 0, "format": "mpegts"},
    "HEVC": {"codec": "libx265", "x265-params": "keyint=10:open-gop=0:scenecut=0"},
    "4:4:4": {"g": 10, "pix_fmt": "yuv444p", "sc_threshold": 0},
    "MJPEG": {"codec": "mjpeg", "pix_fmt": "yuvj420p", "format": "avi"},
}


@pytest.fixture
def maker(tmp_path):
    with closing(EventStore(tmp_path)) as store:
        yield ClipMaker(tmp_path / "clips", store.files)


def record(maker, events, count=60, form="H.264 with B-frames", change=lambda packet: packet):
    """The video, and a clip for each of `events`, which maps when it is told to when it was."""
    (video := maker.folder.with_name("camera")).write_bytes(numbered_video(count, **FORMS[form]))
    recorder, clips = ClipRecorder(maker, 1, 1), []
    for number, packet in enumerate(packets_of_recording(video)):
        recorder.take(change(replace(packet, time=number / 10)))
        if number / 10 in events:
            clips.append(recorder.clip_for(events[number / 10], f"day/{number}.mp4"))
    return video, clips, recorder


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=QUIET).new_page()


@pytest.mark.heavy
@pytest.mark.parametrize("form", FORMS)
def test_a_clip_shows_the_seconds_around_its_event_in_a_browser(maker, tab, form):
    video, [clip], recorder = record(maker, {3.5: 3.0}, form=form)
    recorder.close()
    maker.close(60)
    frames, whole = frames_of(clip), frames_of(video)
    assert [time - frames[0][0] for time, _ in frames[:19]] == pytest.approx(
        [n / 10 for n in range(19)], abs=0.002
    )
    most = 0 if form in ("H.264 with B-frames", "Annex B") else 4
    for (_, got), (_, wanted) in zip(frames[:19], whole[20:], strict=False):
        assert abs(got.astype(int) - wanted).mean() <= most
    play = """async (source) => {
        const video = Object.assign(document.createElement("video"), {src: source, muted: true});
        video.playbackRate = 8;
        await video.play();
        await new Promise((done, fail) => Object.assign(video, {onended: done, onerror: fail}));
        return [video.videoWidth, video.duration];
    }"""
    source = f"data:video/mp4;base64,{base64.b64encode(clip.read_bytes()).decode()}"
    assert tab.evaluate(play, source) == [192, pytest.approx(2.1, abs=0.35)]


def test_events_that_overlap_share_a_clip_and_what_is_long_gone_has_none(maker):
    _, clips, _ = record(maker, {2.0: 2.0, 3.9: 3.8, 9.0: 9.0, 25.0: 2.5, 26.0: 6.5}, 270)
    maker.close(60)
    assert [clip and clip.stem for clip in clips] == ["20", "20", "90", "20", None]
    assert len(frames_of(clips[0])) == pytest.approx(39, abs=1)
    assert maker.files.bytes == sum(path.stat().st_size for path in maker.folder.glob("*/*"))


def test_a_clip_that_a_kill_cut_short_is_made_at_the_next_start(maker):
    def with_odd_stamps(packet):
        stamp = None if packet.time == 2 else packet.stamp + 900 * (packet.time > 3)
        return replace(packet, stamp=stamp)

    _, [clip], _ = record(maker, {3.0: 3.0}, 36, change=with_odd_stamps)
    spool = clip.with_suffix(".packets")
    spool.write_bytes(spool.read_bytes()[:-5])
    ClipMaker(maker.folder, maker.files).close(60)
    assert list(clip.parent.iterdir()) == [clip]
    assert len(frames := frames_of(clip)) == 15
    assert max(time for time, _ in frames) < 2
