"""The page never passes earlier results off as new, and its pictures agree with its boxes."""

import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from support.browser import blue_in, check_box_is_on_square, turned_photos, yellow_box
from support.videos import png

PASTE = """([target, text, bytes]) => {
    const clipboardData = new DataTransfer();
    if (text) clipboardData.setData("text/plain", text);
    clipboardData.items.add(new File([new Uint8Array(bytes)], "pasted.png", {type: "image/png"}));
    const event = new ClipboardEvent("paste", {clipboardData, bubbles: true});
    document.getElementById(target).dispatchEvent(event);
}"""


def check_nothing_can_be_saved(page, state):
    page.wait(state)
    for name in ("Download JSON", "Download CSV"):
        expect(page.button(name)).to_be_disabled()
    expect(page["counts"].locator("b")).to_have_count(0)


def test_results_for_other_settings_files_or_models_do_not_pass_for_new(page, square, tmp_path):
    page.give(square)
    page["threshold"].fill("50")
    check_nothing_can_be_saved(page, "Out of date")
    expect(page["fault"]).to_contain_text("Threshold: ")

    (tmp_path / "other.mp4").write_bytes(square.read_bytes())
    page["files"].set_input_files(tmp_path / "other.mp4")
    check_nothing_can_be_saved(page, "Not run")
    expect(page["lists"]).to_be_hidden()
    page.set("threshold", "0.5")
    page.wait()

    gone = json.dumps({"code": 404, "type": "ModelNotFoundException", "message": "Not found"})
    page.tab.route("**/colours?describe=true", lambda route: route.fulfill(status=404, body=gone))
    page["model"].select_option("model/colours")
    expect(page["error-text"]).to_have_text("Not found")
    check_nothing_can_be_saved(page, "Not run")
    expect(page["lists"]).to_be_hidden()

    page.choose("bright_box")
    page.wait()
    page.set("more", "lines=pixels:0,50,200,50")  # this is refused when it is counted again
    expect(page["error-text"]).to_contain_text("must be in fractions")
    expect(page["counts"]).to_contain_text("pixels not counted")
    expect(page.button("Download JSON")).to_be_disabled()
    expect(page.button("Download the table")).to_be_disabled()


def test_a_wrong_row_says_so_and_stops_nothing_once_it_is_hidden(page, square):
    page.give(square)
    page.draw("line", (0.5, 0.1), (0.5, 0.9))
    page.tab.get_by_label("Name of the line").fill("")
    expect(page["fault"]).to_contain_text("Name of the line: Give a name")
    with page.asking("colours"):
        page.choose("colours")
    page.wait()
    expect(page["fault"]).to_be_hidden()


def test_what_is_not_meant_as_a_new_source_leaves_the_video_alone(page, square, square_frames):
    page.give(square)
    picture = list(png(square_frames[0]))
    page.tab.evaluate(PASTE, ["classes", "bright", picture])
    files = [{"name": f"{n}.mkv", "mimeType": "", "buffer": square.read_bytes()} for n in "ab"]
    page["files"].set_input_files(files)
    expect(page["error-text"]).to_contain_text("Give one video at a time")
    expect(page["file-name"]).to_have_text("square.mp4")
    assert page.sent("predictions") == 1

    page["lanes"].press("End")
    for key in ("ArrowRight", "PageUp"):
        page["lanes"].press(key)
        page.tab.wait_for_function("() => !video.seeking")
    page.button("Next result").click()
    assert yellow_box(page.picture())[0] > page.picture().shape[1] / 2
    expect(page["clock"]).to_have_text("0:04.0 of 0:04.0")
    page["lanes"].press("Home")
    page.button("Play").click()
    page["lanes"].press("End")
    expect(page["play"]).to_have_text("Play")
    expect(page["clock"]).to_have_text("0:04.0 of 0:04.0")

    page.tab.evaluate(PASTE, ["classes", "", picture])
    expect(page["file-name"]).to_have_text("pasted.png")


def test_boxes_lie_on_turned_photos_and_on_those_that_cannot_be_shown(
    page, square_frames, tmp_path
):
    frame = square_frames[5]
    paths = turned_photos(frame, tmp_path, ["webp"], range(2, 9))
    paths += turned_photos(frame, tmp_path, ["png", "jpg"], [6])
    Image.fromarray(frame[:, :128].repeat(3, 0).repeat(3, 1)).save(tmp_path / "tall.tiff")
    paths.sort(key=lambda path: path.name)
    page.give(*paths, tmp_path / "tall.tiff")
    for path in paths:
        expect(page["file-name"]).to_have_text(path.name)
        picture = page.picture()
        corners = np.array(yellow_box(picture)) * 256 / picture.shape[1]
        assert corners == pytest.approx((40, 34, 96, 90), abs=2), path.name
        check_box_is_on_square(picture)
        page.button("Next result").click()
    expect(page["unplayable"]).to_contain_text("cannot show tall.tiff")
    expect(page["file-facts"]).to_contain_text("384 \u00d7 576")
    picture = page.picture()
    rows, columns = np.nonzero(blue_in(picture))
    assert (columns.min(), rows.max()) == pytest.approx(
        np.array([40, 90]) * len(picture) / 192, abs=8
    )


def test_each_prompt_has_a_lane_on_its_own_scale(page, square):
    """The scores are of the sizes that SigLIP gives: the car's is never on top, but it peaks."""
    facts = {"model": "colours", "task": "image_text", "options": ["prompts"]}
    cars = [2e-7, 3e-6, 0.00042, 1e-6]
    lot = {"label": "a parking lot", "score": 0.3}
    results = [
        {"index": 10 * n, "time": n, "labels": [lot, {"label": "a red car", "score": score}]}
        for n, score in enumerate(cars)
    ]
    source = {"kind": "video", "frames": 40, "width": 256, "height": 192, "duration": 4}
    reply = {"model": "colours", "source": source, "results": results, "warnings": []}
    page.tab.route("**/colours?prompts=*", lambda route: route.fulfill(json=reply))
    page.tab.route("**/colours?describe=true", lambda route: route.fulfill(json=facts))
    page.choose("colours")
    page["prompts"].fill("a red car\na parking lot")
    page.give(square)
    names = ["a red car top 0.042%, at 0:02.0", "a parking lot top 30%, at 0:00.0"]
    expect(page["lane-names"].get_by_role("button")).to_have_text(names)
    heights = page["lane-marks"].evaluate(
        """canvas => [1, 3, 5, 7].map(eighth => canvas.getContext("2d")
            .getImageData(canvas.width * eighth / 8, 0, 1, 38).data
            .filter((value, n) => n % 4 == 0 && value > 100).length)"""
    )
    assert heights == [1, 1, 34, 1]
    page.button(names[0]).click()
    expect(page["moment"]).to_contain_text("a red car0.042%")
