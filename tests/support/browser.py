"""Chromium, driven by Playwright, and the steps that a user takes on the page."""

import itertools
import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps
from playwright.sync_api import expect

# These keep Chromium from calling any host of its own accord.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


def yellow_box(picture):
    """The left, top, right and bottom of the yellow square."""
    ys, xs = np.nonzero((picture[..., :2].min(axis=2) > 200) & (picture[..., 2] < 90))
    return xs.min(), ys.min(), xs.max(), ys.max()


def blue_in(picture):
    """Which pixels have the first colour of the palette."""
    return np.abs(picture - (20, 120, 255)).max(axis=2) < 50


def check_box_is_on_square(picture):
    """Each side of the square has the first colour of the palette beside it."""
    left, top, right, bottom = yellow_box(picture)
    blue = blue_in(picture)
    reach = round(max(picture.shape) / 128) + 3  # the model sees 128 pixels a side
    for x in (left, right):
        assert blue[top + reach : bottom - reach, x - reach : x + reach].any(axis=1).all()
    for y in (top, bottom):
        assert blue[y - reach : y + reach, left + reach : right - reach].any(axis=0).all()


def turned_photos(frame, folder, endings, turns):
    """Files that each show `frame` upright only if their EXIF orientation is applied."""
    paths = []
    for ending, turn in itertools.product(endings, turns):
        exif, stored = Image.Exif(), Image.fromarray(frame)
        exif[0x0112] = {6: 8, 8: 6}.get(turn, turn)  # the opposite turn
        stored.info["exif"] = exif.tobytes()
        stored, exif[0x0112] = ImageOps.exif_transpose(stored), turn
        paths.append(folder / f"{len(paths)}.{ending}")
        stored.save(paths[-1], exif=exif, quality=95)
    return paths


class Visitor:
    """One tab. `faults` gathers its uncaught errors, and `addresses` all that it asked for."""

    def __init__(self, tab):
        self.tab, self.faults, self.addresses = tab, [], []
        tab.set_default_timeout(PATIENCE_MS)
        tab.on("pageerror", lambda error: self.faults.append(error.stack))
        tab.on("request", lambda request: self.addresses.append(request.url))
        tab.on("console", self._hear)

    def _hear(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def __getitem__(self, name):
        return self.tab.locator(f"#{name}")

    def button(self, name):
        return self.tab.get_by_role("button", name=name, exact=True)

    def choose(self, name, route="model"):
        self["model"].select_option(f"{route}/{name}")
        expect(self["code"]).to_contain_text(f"/{name}")

    def asking(self, part=""):
        """A block that ends once the page has sent a prediction with `part` in its address."""
        return self.tab.expect_request(
            lambda sent: sent.method == "POST" and "describe" not in sent.url and part in sent.url
        )

    def give(self, *paths, until="Done"):
        with self.asking():
            self["files"].set_input_files(paths)
        self.wait(until)

    def set(self, name, value):
        with self.asking():
            self[name].fill(value)
            self[name].press("Enter")

    def sent(self, route):
        """How many requests have gone to this route, bar those that only describe a model."""
        return sum(f"/{route}" in each and "describe" not in each for each in self.addresses)

    def draw(self, kind, start, end):
        self.button(f"Draw a {kind}").click()
        self.drag(start, end)

    def points(self, kind):
        return self.tab.get_by_label(f"Points of the {kind}")

    def click(self, *points):
        for point in points:
            self.tab.mouse.click(*self.point("picture", *point))

    def swipe(self, start, end):
        """Drag a finger, which the browser may take for a wish to scroll."""
        session = self.tab.context.new_cdp_session(self.tab)
        path = np.linspace(self.point("picture", *start), self.point("picture", *end), 6).tolist()
        for kind, (x, y) in zip(["touchStart", *["touchMove"] * 5], path, strict=True):
            touch = {"type": kind, "touchPoints": [{"x": x, "y": y}]}
            session.send("Input.dispatchTouchEvent", touch)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def wait(self, state="Done"):
        expect(self["status"]).to_have_text(state)

    def point(self, name, x, y):
        """Where on the screen these fractions of an element are."""
        self[name].scroll_into_view_if_needed()
        box = self[name].bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def drag(self, start, end):
        self.tab.mouse.move(*self.point("picture", *start))
        self.tab.mouse.down()
        self.tab.mouse.move(*self.point("picture", *end), steps=3)
        self.tab.mouse.up()

    def seek(self, share):
        """Click on the timeline, and wait until the video shows that frame."""
        self.tab.evaluate(
            "() => { window.shown = new Promise(done => video.requestVideoFrameCallback(done)) }"
        )
        self.tab.mouse.click(*self.point("lanes", share, 0.2))
        self.tab.evaluate("() => window.shown")

    def picture(self):
        """The picture as it is on the screen, in RGB."""
        png = np.frombuffer(self["picture"].screenshot(), np.uint8)
        return cv2.imdecode(png, cv2.IMREAD_COLOR_RGB).astype(int)

    def copy(self, language):
        self.button(language).click()
        self.button("Copy").click()
        expect(self["copied"]).to_have_text("Copied")
        return self.tab.evaluate("navigator.clipboard.readText()")

    def download(self, name):
        with self.tab.expect_download() as saving:
            self.button(name).click()
        return Path(saving.value.path()).read_text("utf-8-sig")

    def reply(self):
        return json.loads(self.download("Download JSON"))
