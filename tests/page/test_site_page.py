"""The page of `watch --port` in Chromium, with real RTSP cameras."""

import json
import math
import re
from contextlib import ExitStack, closing
from datetime import datetime

import cv2
import numpy as np
import pytest
import requests
from playwright.sync_api import expect

from framelane.client.events.messages import message_for
from framelane.watch.store import EventStore
from support.cameras import RtspCamera, wait_for
from support.pictures import encode, spot
from support.receivers import Hook
from support.scenes import darting
from support.server import framelane
from support.videos import encode_video
from support.watching import Run

MARKUP = "=<img src=x onerror=alert(1)>"
# A box swings down across the middle and back up, in 32 frames.
TOPS = [round(70 - 40 * math.cos(step * math.pi / 16)) for step in range(32)]
PACING = [spot((110, top, 210, top + 100)) for top in TOPS]
PARKED = (60, 100, 120, 160)
PHONE = 375


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def camera_of(frames, folder, stack):
    """An RTSP camera that is not yet switched on."""
    folder.mkdir()
    (folder / "loop.mp4").write_bytes(encode_video(frames, g=8, bf=0))
    camera = RtspCamera(folder / "loop.mp4", folder)
    stack.callback(camera.kill)
    return camera


def watch(stack, folder, server, *flags, **settings):
    shared = {"server": server.url, "model": "bright_box", "max_latency": 5}
    return stack.enter_context(Run(folder, json.dumps(shared | settings), "--port", "0", *flags))


def card(page, name):
    return page.tab.locator("figure", has=page.button(name))


def fits_the_screen(page):
    return page.tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def play_a_clip(page):
    page["events"].locator("button:has(.badge:visible)").last.click()
    wait_for(lambda: page.tab.evaluate("clip.played.length && clip.videoWidth"), 120)
    end = page.tab.evaluate("clip.seekable.end(0)")
    assert end > 1
    page.button("Picture").click()
    expect(page["snapshot"]).to_have_js_property("naturalWidth", 320)
    box = page["viewer"].bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= page.tab.viewport_size["width"]
    page.button("Close").click()


def test_cameras_and_a_receiver_come_up_and_go_down(visit, server, stack, tmp_path):
    road = camera_of(PACING, tmp_path / "road", stack)
    yard = camera_of([spot(PARKED)] * 16, tmp_path / "yard", stack)
    hook = stack.enter_context(Hook())
    cameras = {
        MARKUP: {"source": road.url, "lines": {"<b>gate": [0, 0.5, 1, 0.5]}},
        "yard": {"source": yard.url, "zones": {"bay": [0.1, 0.2, 0.5, 0.2, 0.5, 0.9, 0.1, 0.9]}},
    }
    clips = {"before": 1, "after": 1}
    run = watch(stack, tmp_path, server, cameras=cameras, webhook=hook.url, clips=clips, alerts={})
    page, health = visit(run), f"{run.url}/health"
    expect(page["note"]).to_have_text("0 of 2 cameras live")
    expect(card(page, "yard")).to_contain_text("check the address")
    expect(page["no-events"]).to_have_text("No events today.")
    expect(page.button("Download CSV")).to_be_disabled()
    assert requests.get(health).status_code == 503

    road.start()
    yard.start()
    expect(page["note"]).to_contain_text("2 of 2 cameras live")
    expect(card(page, "yard")).to_contain_text("bay 1 inside")
    expect(card(page, MARKUP)).to_contain_text(re.compile(r"<b>gate [1-9]\d* up"))
    expect(page["counts"]).to_contain_text(f"{MARKUP} bright across <b>gate, up")
    assert requests.get(health).status_code == 200

    # The box is drawn round the object, and the zone's edge where the file puts it.
    png = card(page, "yard").locator(".frame").screenshot()
    picture = cv2.resize(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR), (320, 240))
    row = picture[150].astype(int)
    drawn = np.flatnonzero((row[:, 1] > 80) & (np.ptp(row, axis=1) > 80))  # neither red nor grey
    assert (drawn[0], drawn[-1]) == pytest.approx((PARKED[0], PARKED[2]), abs=5)
    assert row[158:163].min(axis=1).max() > 150

    # Only the alerts change, so the cameras carry on.
    settings = json.loads(run.config.read_text()) | {"offline_after": 3}
    settings["alerts"] = {"<i>any": {"events": ["cross"], "quiet": 8}}
    run.save_by_rename(json.dumps(settings))
    expect(page["events"]).to_contain_text("crossed <b>gate")
    expect(page["events"]).to_contain_text("<i>any")
    play_a_clip(page)
    assert page.tab.locator("img[src='x'], main i").count() == 0

    hook.kill()
    yard.kill()
    expect(card(page, "yard").locator(".veil")).to_contain_text("Offline for")
    expect(page["faults"]).to_contain_text("the receiver webhook is failing")
    expect(page["note"]).to_contain_text("1 of 2 cameras live")
    assert "the camera yard is offline" in requests.get(health).json()["reason"]
    hook.start()
    expect(page["faults"]).to_be_hidden()

    run.process.kill()
    expect(page["error"]).to_contain_text("nothing here is live")


def test_a_phone_with_a_token_sees_thirty_cameras_and_asks_only_for_those_in_view(
    visit, server, stack, tmp_path
):
    road, tokens = camera_of(PACING, tmp_path / "road", stack).start(), tmp_path / "tokens.json"
    token = framelane("token", "add", "phone", "--tokens", tokens).stdout.strip()
    cameras = {f"camera {n}": {"source": road.url, "fps": 0.5, "alerts": {}} for n in range(29)}
    cameras["road"] = {"source": road.url, "lines": {"gate": [0, 0.5, 1, 0.5]}}
    cameras["road"]["alerts"] = {"first": {"quiet": "1h"}}
    # The first crossing may come with the first frames, and then its clip has no lead-in.
    cameras["road"]["clips"] = {"before": 1, "after": 2}
    page = visit(watch(stack, tmp_path, server, "--tokens", tokens, cameras=cameras), PHONE)
    expect(page["token"]).to_be_focused()
    expect(page["main"]).to_be_hidden()
    for given in ("wrong", token):
        page["token"].fill(given)
        page["token"].press("Enter")
        expect(page["error"]).to_be_visible(visible=given != token)
    expect(page.tab.get_by_alt_text("camera 0, 320x240")).to_be_visible()
    assert not [url for url in page.addresses if re.search(r"cameras=[\d,]*,29&", url)]
    for name in cameras:
        card(page, name).scroll_into_view_if_needed()
        expect(card(page, name).get_by_alt_text(name)).to_be_visible()

    play_a_clip(page)
    expect(page["events"].locator("img")).to_have_js_property("naturalWidth", 320)
    is_let_go = "image => fetch(image.src).then(() => false, () => true)"
    wait_for(lambda: page["events"].locator("img").evaluate(is_let_go), 120)
    assert "gate,,down,bright" in page.download("Download CSV")
    assert fits_the_screen(page)
    assert token not in str(page.addresses)


def test_stored_events_are_paged_and_filtered_after_a_recording_has_ended(
    visit, server, stack, tmp_path
):
    with closing(EventStore(tmp_path / "cameras-data")) as events:
        for n in range(60):
            event = {"type": "enter", "zone": "step", "id": n, "label": ("car", MARKUP)[n % 2]}
            event |= {"speed_kmh": 40.2, "attributes": {"colour": {"label": "red"}}}
            at = datetime(2025, 5, 4, 9 + n // 20, n % 20).astimezone()
            events.add(message_for(event, "gone" if n < 3 else "door", at, encode(spot(PARKED))))
    (tmp_path / "fast.mp4").write_bytes(encode_video(darting(), rate=30))
    door = {"source": "fast.mp4", "every": 12, "lines": {"gate": [0.5, 0, 0.5, 1]}, "alerts": {}}
    storage = {"keep": "10000d", "keep_events": "10000d"}
    page = visit(watch(stack, tmp_path, server, cameras={"door": door}, storage=storage))
    expect(card(page, "door").locator(".veil")).to_have_text("Ended")
    expect(card(page, "door")).to_contain_text("undersampled")
    expect(page["doubts"]).to_contain_text("door: undersampled")

    def expect_ids(numbers):
        expect(page["events"].locator("li")).to_contain_text([f"#{n} " for n in numbers])
        expect(page["events"].locator("li")).to_have_count(len(numbers))

    page["day"].fill("2025-05-04")
    expect_ids(range(59, 35, -1))
    expect(page["events"]).to_contain_text("#58 car entered step (colour: red, 40 km/h)")
    page["older"].click()
    expect_ids(range(35, 11, -1))
    page["older"].click()
    expect_ids(range(11, -1, -1))
    expect(page["older"]).to_be_disabled()
    page["newer"].click()
    expect_ids(range(35, 11, -1))

    page["label-filter"].select_option(MARKUP)
    page["from"].fill("10:15")
    page["to"].fill("11:02")
    expect_ids([41, 39, 37, 35])
    expect(page["counts"].locator("td")).to_have_text(["10", "10", "20"])
    assert page.download("Download CSV").count(f"'{MARKUP},10") == 2
    page["camera-filter"].select_option("gone")
    expect(page["no-events"]).to_contain_text("fit these filters")
    page["from"].fill("")
    expect_ids([1])
