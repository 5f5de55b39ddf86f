"""Chromium, driven by Playwright, and the steps that a user takes on the page."""

import json
from pathlib import Path

import cv2
import numpy as np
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
