"""The page's main uses in a stock Firefox, which Playwright cannot drive and Selenium can."""

import json
import os

import cv2
import numpy as np
import pytest

from support.browser import check_box_is_on_square, turned_photos, yellow_box
from support.cameras import need, wait_for

os.environ |= {"SE_AVOID_STATS": "true", "SE_OFFLINE": "true"}

from selenium.webdriver import ActionChains, Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.support.select import Select

pytestmark = pytest.mark.slow

# These keep Firefox from reporting its use, and from calling any host of its own accord.
QUIET = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}
HEAR_FAULTS = """
    window.faults = [];
    window.addEventListener("error", (event) => window.faults.push(event.message));
    window.addEventListener("unhandledrejection", (event) => window.faults.push(`${event.reason}`));
"""


class Tab:
    def __init__(self, driver):
        self.driver = driver

    def __getitem__(self, name):
        return self.driver.find_element("id", name)

    def open(self, url):
        self.driver.get(url)
        self.driver.execute_script(HEAR_FAULTS)
        self.wait("code", "curl")
        Select(self["model"]).select_by_value("model/bright_box")
        self.wait("code", "bright_box")

    def wait(self, name, text):
        wait_for(lambda: text in self[name].get_attribute("textContent"), 120, f"{text} in {name}")

    def give(self, *paths, until="Done"):
        self["files"].send_keys("\n".join(map(str, paths)))
        self.wait("file-name", paths[0].name)
        self.wait("status", until)

    def drag(self, start, end):
        picture = self["picture"]
        size = np.array([picture.size["width"], picture.size["height"]])
        first, last = ((np.subtract(point, 0.5) * size).tolist() for point in (start, end))
        steps = ActionChains(self.driver, duration=50).move_to_element_with_offset(picture, *first)
        steps.click_and_hold().move_to_element_with_offset(picture, *last).release().perform()

    def picture(self):
        self.driver.execute_async_script("requestAnimationFrame(arguments[0])")
        png = np.frombuffer(self["picture"].screenshot_as_png, np.uint8)
        return cv2.imdecode(png, cv2.IMREAD_COLOR_RGB).astype(int)


@pytest.fixture
def tab(server, tmp_path):
    options = FirefoxOptions()
    options.binary_location = need("firefox-esr")
    options.add_argument("-headless")
    saving = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    for name, value in (QUIET | saving).items():
        options.set_preference(name, value)
    with Firefox(options, FirefoxService(need("geckodriver"))) as driver:
        driver.set_window_size(1280, 1000)
        opened = Tab(driver)
        opened.open(server.url)
        yield opened
        assert driver.execute_script("return window.faults") == []


def test_a_video_is_counted_again_and_old_results_do_not_pass_for_new(
    tab, server, square, tmp_path
):
    tab.give(square)
    tab["draw-line"].click()
    tab.drag((0.5, 0.1), (0.5, 0.9))
    tab.wait("counts", "line1 0 left 1 right")
    tab.drag((0.5, 0.5), (0.95, 0.5))
    tab.wait("counts", "line1 0 left 0 right")
    tab.drag((0.95, 0.5), (0.5, 0.5))
    tab.wait("counts", "line1 0 left 1 right")
    tab.wait("tally", "counted again")
    asked = tab.driver.execute_script("return performance.getEntries().map(entry => entry.name)")
    assert sum("/predictions/" in each and "describe" not in each for each in asked) == 1

    for button in ("save-json", "save-objects"):
        tab[button].click()
    saved = [tmp_path / f"square.mp4.{ending}" for ending in ("json", "objects.csv")]
    wait_for(lambda: all(path.exists() and path.stat().st_size for path in saved), 120, "the files")
    assert json.loads(saved[0].read_text())["summary"]["lines"]["line1"]["right"] == 1
    assert ",right," in saved[1].read_text()

    tab["lanes"].send_keys(Keys.END, Keys.RIGHT, Keys.RIGHT)
    tab.wait("clock", "0:04.0 of 0:04.0")
    wait_for(lambda: yellow_box(each := tab.picture())[0] > each.shape[1] / 2, 120, "the end")
    check_box_is_on_square(tab.picture())

    tab["threshold"].send_keys("50")
    tab.wait("status", "Out of date")
    (tmp_path / "other.mp4").write_bytes(square.read_bytes())
    tab.give(tmp_path / "other.mp4", until="Not run")
    assert not tab["save-json"].is_enabled()
    tab.open(server.url)
    tab.wait("code", "lines=line1:")


def test_boxes_lie_on_turned_photos(tab, square_frames, tmp_path):
    paths = turned_photos(square_frames[5], tmp_path, ["webp", "png", "jpg", "avif"], [3, 6, 7])
    tab.give(*paths)
    for path in paths:
        tab.wait("file-name", path.name)
        picture = tab.picture()
        corners = np.array(yellow_box(picture)) * 256 / picture.shape[1]
        assert corners == pytest.approx((40, 34, 96, 90), abs=2), path.name
        check_box_is_on_square(picture)
        tab["next"].click()
