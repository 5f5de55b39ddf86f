"""Lines, zones and the ground on the page: drawing them, moving them and counting again."""

import csv
import io
import json

import numpy as np
import pytest
import requests
from playwright.sync_api import expect

from support.scenes import darting, traffic
from support.server import framelane
from support.videos import encode_video

# The picture's tags are drawn on a canvas, so they are heard as they are written.
HEAR_TAGS = """() => {
    const pen = overlay.getContext("2d"), write = pen.fillText, clear = pen.clearRect;
    pen.clearRect = (...where) => { window.tags = []; clear.apply(pen, where) };
    pen.fillText = (text, ...where) => { tags.push(text); write.call(pen, text, ...where) };
}"""


def fresh_reply(page, path):
    """What the request that the page shows as code gives."""
    address = page["code"].text_content().split()[-1].strip("'")
    return requests.post(address, path.read_bytes()).json()


def test_a_moved_line_is_counted_as_a_fresh_run_would_count_it(page, tmp_path):
    path = tmp_path / "darts.mp4"
    path.write_bytes(encode_video(darting(120, (37, 80)), rate=30))
    page["track"].uncheck()
    page.give(path)  # one frame a second, which is too few to count in
    page.draw("line", (0.3, 0.1), (0.3, 0.9))
    page.wait()
    assert page.sent("predictions") == 2

    page.drag((0.3, 0.5), (0.7, 0.5))
    expect(page.points("line")).to_have_value("0.7,0.1 0.7,0.9")
    page.wait()
    expect(page["counts"]).to_contain_text("line1 0 left 2 rightbright 0 left 2 right")
    assert page.reply() == fresh_reply(page, path)

    page.tab.get_by_label("Name of the line").fill("gate")
    assert "gate 0 left 2 right" in page["counts"].text_content()
    assert (page.sent("predictions"), page.sent("analyse")) == (2, 1)


@pytest.mark.slow
def test_moving_a_line_on_10000_results_runs_no_model_and_sends_no_video(page, tmp_path):
    frames = np.zeros((10_000, 32, 64, 3), np.uint8)
    for n, frame in enumerate(frames):  # a square goes from side to side every 4 s
        left = 2 + abs(n % 100 - 50)
        frame[10:20, left : left + 10] = 255
    (tmp_path / "long.mp4").write_bytes(encode_video(frames, rate=25, preset="ultrafast"))
    page["more"].fill("fps=25")
    page.give(tmp_path / "long.mp4", until="Answering")
    page.draw("line", (0.5, 0.1), (0.5, 0.9))  # the model goes on, and is not asked again
    expect(page["tally"]).to_contain_text("10,000 results, counted again", timeout=600_000)
    expect(page["counts"]).to_contain_text("line1 100 left 100 right")
    page.drag((0.5, 0.5), (0.97, 0.5))
    expect(page["counts"]).to_contain_text("line1 0 left 0 right")
    assert (page.sent("predictions"), page.sent("analyse")) == (1, 2)
    assert page.tab.locator("*").count() < 400


def test_shapes_move_by_touch_outlast_a_reload_and_are_never_flat_or_crossed(page, square):
    page.tab.set_viewport_size({"width": 420, "height": 700})
    page["threshold"].fill("50")  # so that nothing is sent
    page["files"].set_input_files(square)
    page.draw("zone", (0.2, 0.5), (0.6, 0.5))
    expect(page["hint"]).to_contain_text("this one is flat")
    page.click((0.2, 0.2), (0.6, 0.6), (0.6, 0.2), (0.2, 0.6), (0.2, 0.2))
    expect(page["hint"]).to_contain_text("edges may not cross")
    page.drag((0.2, 0.2), (0.6, 0.6))
    page.drag((0.2, 0.2), (0.8, 0.4))
    expect(page["hint"]).to_contain_text("It is back where it was")
    expect(page.points("zone")).to_have_value("0.2,0.2 0.6,0.2 0.6,0.6 0.2,0.6")

    page.swipe((0.6, 0.6), (0.6, 0.9))
    expect(page.points("zone")).to_have_value("0.2,0.2 0.6,0.2 0.6,0.9 0.2,0.6")
    page.swipe((0.4, 0.4), (0.5, 0.1))  # the frame's edge stops it, whole
    moved = "0.3,0 0.7,0 0.7,0.7 0.3,0.4"
    expect(page.points("zone")).to_have_value(moved)
    page["anchor"].select_option("bottom")
    page["threshold"].fill("")
    page.points("zone").fill("0,0 1,1 1,0 0,1")
    expect(page["fault"]).to_contain_text("Points of the zone: A zone's edges may not cross")

    page.tab.reload()
    expect(page.points("zone")).to_have_value(moved)
    expect(page["anchor"]).to_have_value("bottom")
    page.tab.evaluate("""localStorage["framelane.shapes"] = '{"version":1,"shapes":[null,{}]}'""")
    page.tab.reload()
    expect(page["code"]).to_contain_text("track=true")


def test_a_typed_line_counts_beside_a_drawn_one_and_a_crossing_shows_its_count(page, square):
    page["more"].fill("lines=typed:0.4,0,0.4,1")
    page.give(square)
    page.draw("line", (0.51, 0.1), (0.51, 0.9))
    page.wait()
    for name in ("typed", "line1"):
        expect(page["counts"]).to_contain_text(f"{name} 0 left 1 right")

    page.tab.evaluate(HEAR_TAGS)
    page.button("Events").click()
    page["rows"].get_by_text("crossed line1").click()  # it happens between two frames
    page.tab.wait_for_function("() => !video.seeking && video.currentTime > 2")
    page.picture()
    assert "line1: 0 left, 1 right" in page.tab.evaluate("tags")

    page["more"].fill("lines=line1:0.4,0,0.4,1")
    expect(page["fault"]).to_contain_text("Another line is called line1")


def test_the_ground_gives_speeds_and_the_table_is_that_of_the_command(page, tmp_path):
    path = tmp_path / "road.mp4"
    path.write_bytes(encode_video(traffic(colours=(0, 2))))
    page["more"].fill("lines==gate:0,0.6,1,0.6")
    page.give(path)
    page.button("Mark the ground").click()
    page.click((0.25, 0.25), (0.75, 0.25), (0.75, 0.75), (0.25, 0.75))
    expect(page["hint"]).to_contain_text("give the ground's two lengths")
    page["anchor"].select_option("bottom")
    page.tab.get_by_label("Metres from 1 to 2").fill("6.4")
    page.tab.get_by_label("Metres from 2 to 3").fill("3.6")
    page.tab.keyboard.press("Enter")
    page.wait()
    expect(page["objects"].locator("th")).to_have_text(
        ["Object", "Score", "Seen", "Speed", "=gate"]
    )
    expect(page["objects"].locator("tbody tr").last).to_contain_text("18 km/hdown at 0:02.6")
    assert page.sent("predictions") == 1
    reply = page.reply()
    assert reply == fresh_reply(page, path)

    (tmp_path / "reply.json").write_text(json.dumps(reply))
    framelane("analyse", "reply.json", "--objects", "objects.csv", cwd=tmp_path)
    written = (tmp_path / "objects.csv").read_text("utf-8-sig").replace("reply.json", "road.mp4")
    table = page.download("Download the table")
    assert table == written
    assert [row["'=gate"] for row in csv.DictReader(io.StringIO(table))] == ["down", "down"]

    page.button("Run").click()  # a streamed reply, whose speeds were not final as they came
    expect(page["tally"]).to_contain_text("results in ")
    assert page.reply() == reply
