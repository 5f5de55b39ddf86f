"""The page in Chromium, against the session's server."""

import ast
import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
import requests
from playwright.sync_api import expect

from framelane.client.outputs.writers import CSV_HEADER, csv_rows
from framelane.wire import Result
from support.browser import blue_in, check_box_is_on_square, yellow_box
from support.scenes import darting
from support.server import framelane
from support.videos import encode_video, ffmpeg, jpeg, png


def rotated(frames):
    stored = encode_video([np.rot90(frame, -1) for frame in frames])
    return ffmpeg("-c copy -metadata:s:v rotate=90", "out.mp4", stored)


FILES = {
    "rotated.mp4": rotated,
    "anamorphic.mp4": lambda f: ffmpeg("-vf scale=128:192,setsar=2 -pix_fmt yuv420p", "out.mp4", f),
    "late start.mkv": lambda f: ffmpeg("-pix_fmt yuv420p -output_ts_offset 3", "out.mkv", f),
}


@pytest.mark.parametrize("name", FILES)
def test_a_box_lies_on_its_object_after_a_seek(page, square_frames, tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name](square_frames))
    page["fps"].fill("2")
    page.give(tmp_path / name)
    for frame in (30, 12):  # the first was answered, and the second lies between two answers
        page.seek((frame + 0.5) / 40)
        picture = page.picture()
        left, _, right, bottom = np.array(yellow_box(picture)) * 256 / picture.shape[1]
        expected = (20 + 4 * frame, 76 + 4 * frame, 80 + 2 * frame)
        assert (left, right, bottom) == pytest.approx(expected, abs=3)
        check_box_is_on_square(picture)
    expect(page["unplayable"]).to_be_hidden()


def test_the_box_keeps_up_with_a_playing_video(page, square):
    page.give(square)
    page["video"].evaluate("v => v.ontimeupdate = () => v.currentTime > 0.7 && v.pause()")
    page.button("Play").click()
    page.tab.wait_for_function("() => video.paused && video.currentTime > 0.7")
    check_box_is_on_square(page.picture())


def test_a_line_drawn_with_the_mouse_counts_and_the_copied_code_agrees(page, square, tmp_path):
    path = tmp_path / "it's [1] $HOME.mp4"
    path.write_bytes(square.read_bytes())
    page.give(path)
    page.button("Draw a line").click()
    with page.asking("lines=line1:0.5,0.1,0.5,0.9"):
        page.drag((0.5, 0.1), (0.5, 0.9))
    expect(page["counts"]).to_contain_text("line1 0 left 1 right")

    name = "<img src=x> & 'door': é"
    with page.asking("door"):
        page.tab.get_by_label("Name of the line").fill(name)
        page.tab.keyboard.press("Enter")
    page.wait()
    expect(page["counts"]).to_contain_text(f"{name} 0 left 1 right")
    page.button("Events").click()
    expect(page["rows"]).to_have_text(f"0:02.0 #1 bright crossed {name}, going right")
    assert page.tab.locator("img").count() == 1

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    reply = page.reply()
    assert json.loads(run("sh", "-c", page.copy("curl")).stdout) == reply
    printed = run(sys.executable, "-c", page.copy("Python")).stdout
    assert ast.literal_eval(printed.splitlines()[-1]) == reply["summary"]
    (tmp_path / "cameras.yaml").write_text(page.copy("watch"))
    watched = framelane("watch", "cameras.yaml", cwd=tmp_path)
    assert watched.returncode == 0, watched.stderr
    [event] = map(json.loads, watched.stdout.splitlines())
    assert (event["line"], event["direction"]) == (name, "right")

    # The CSV is the one that the client writes, but for how it spells numbers.
    results = (Result.from_dict(result | {"source": path.name}) for result in reply["results"])
    written = CSV_HEADER + "".join(map(csv_rows, results))
    ours, theirs = (
        list(csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONNUMERIC))
        for text in (page.download("Download CSV"), written)
    )
    assert [[*row[:-1], row[-1] != ""] for row in ours] == [
        [*row[:-1], row[-1] != ""] for row in theirs
    ]

    with page.asking("0.5,0.1,0.5,0.3"):  # the square now passes beyond the line's end
        page.drag((0.5, 0.9), (0.5, 0.3))
    page.wait()
    expect(page["counts"]).to_contain_text("0 left 0 right")


def test_it_works_by_keyboard_on_a_narrow_screen(page, square):
    page.tab.set_viewport_size({"width": 340, "height": 700})
    with page.tab.expect_file_chooser() as choosing:
        page.button("Choose files").press("Enter")
    choosing.value.set_files(square)
    page.wait()
    keys = page.tab.keyboard
    keys.press("ArrowRight")
    expect(page["clock"]).to_have_text("0:00.2 of 0:04.0")

    for _ in range(5):
        keys.press("Tab")
    expect(page.button("Draw a zone")).to_be_focused()
    keys.press("Enter")
    with page.asking("zones=zone1:0.4,0.2,0.6,0.2,0.6,0.8,0.4,0.8"):
        for moves in ("Left Up Up Up", "Right Right", "Down " * 6, "Left Left", ""):
            for move in moves.split():
                keys.press(f"Shift+Arrow{move}")
            keys.press("Enter")
    expect(page["counts"]).to_contain_text("zone1 1 visit 1.3 s")
    assert page.tab.evaluate("document.documentElement.scrollWidth") <= 340
    with page.asking():
        page.button("Remove the zone").press("Enter")
    page.wait()
    assert "zones" not in page.reply()["summary"]


def test_bad_input_is_told_in_the_servers_words_and_costs_nothing(page, server, square, tmp_path):
    def said(path, **options):
        address = f"{server.url}/predictions/bright_box"
        return requests.post(address, path.read_bytes(), params=options).json()["error"]["message"]

    (tmp_path / "notes.mp4").write_text("These are notes, and no video.")
    page.give(tmp_path / "notes.mp4", until="Failed")
    expect(page["error-text"]).to_have_text(said(tmp_path / "notes.mp4"))
    page.give(square)
    expect(page["error"]).to_be_hidden()

    page.set("classes", "<b>brigt")
    expect(page["error-text"]).to_have_text(said(square, classes="<b>brigt"))
    page.set("classes", "bright")
    expect(page["moment"]).to_have_text("#1 bright90%")
    page.set("threshold", "0.95")
    expect(page["moment"]).to_have_text("nothing found")


def test_a_file_that_the_browser_cannot_play_still_shows_its_results(page, square_frames, tmp_path):
    (tmp_path / "old.avi").write_bytes(ffmpeg("-c:v mpeg2video", "out.avi", square_frames))
    page.give(tmp_path / "old.avi")
    expect(page["unplayable"]).to_contain_text("This browser cannot play old.avi. The results")
    page.tab.mouse.click(*page.point("lanes", 0.5, 0.2))
    expect(page["moment"]).to_contain_text("#1 bright")
    picture = page.picture()
    columns = np.nonzero(blue_in(picture))[1]
    assert columns.max() * 256 / picture.shape[1] == pytest.approx(76 + 4 * 20, abs=6)


def test_images_each_have_their_own_size_and_their_own_answer(page, square_frames, tmp_path):
    paths = [tmp_path / name for name in ("a 10.png", 'a 2,";.png', "a 11.png")]
    paths[0].write_bytes(png(square_frames[30][:, 96:].repeat(2, 0).repeat(2, 1)))
    paths[1].write_bytes(png(square_frames[10]))
    paths[2].write_bytes(png(square_frames[0])[:60])
    page.give(*paths)
    expect(page["warnings"]).to_contain_text("1 image failed. The first is a 11.png")
    expect(page["rows"].locator(".when")).to_have_text([paths[n].name for n in (1, 0, 2)])
    for path in (paths[1], paths[0]):
        expect(page["file-name"]).to_have_text(path.name)
        check_box_is_on_square(page.picture())
        page.button("Next result").click()
    expect(page["moment"]).to_contain_text("failed: ")
    curl = subprocess.run(["sh", "-c", page.copy("curl")], cwd=tmp_path, capture_output=True)
    assert json.loads(curl.stdout) == page.reply()


def test_a_file_is_asked_about_as_what_it_turns_out_to_be(page, square_frames, tmp_path):
    (tmp_path / "batch.mjpeg").write_bytes(b"".join(map(jpeg, square_frames[:3])))
    page["fps"].fill("5")
    page.give(tmp_path / "batch.mjpeg")  # a frame rate is refused for images
    expect(page["tally"]).to_contain_text("3 results")
    expect(page["clock"]).to_have_text("image 1 of 3")

    (tmp_path / "moving.gif").write_bytes(ffmpeg("", "out.gif", square_frames))
    with page.asking("fps=5"):
        page["files"].set_input_files(tmp_path / "moving.gif")
    expect(page["tally"]).to_contain_text("20 results in")


def test_a_long_request_can_be_cancelled_and_10000_results_stay_light(page, tmp_path):
    frames = np.zeros((10_000, 16, 16, 3), np.uint8)
    for third, frame_numbers in enumerate(np.array_split(np.arange(10_000), 3)):
        frames[frame_numbers, ..., third] = 255
    (tmp_path / "long.mp4").write_bytes(encode_video(frames, rate=25, preset="ultrafast"))
    page.choose("resnet18")
    page["fps"].fill("25")
    page.give(tmp_path / "long.mp4", until="Answering")
    saved = []
    page.tab.on("download", lambda download: saved.append(download))
    page.button("Cancel").dblclick(delay=50)
    page.wait("Cancelled")
    cut = page.reply()
    assert len(saved) == 1  # the second click saved nothing
    assert 0 < len(cut["results"]) < 10_000
    assert cut["warnings"][-1]["code"] == "incomplete"
    expect(page["error"]).to_be_hidden()

    page.choose("colours")
    page.set("fps", "25")
    expect(page["tally"]).to_contain_text("10,000 results in")
    assert page.tab.locator("*").count() < 300
    expect(page["lane-names"]).to_have_text("redgreenblue")
    page["lanes"].press("End")
    expect(page["moment"].locator("li").first).to_contain_text("blue")
    page.button("Stretches").click()
    page["rows"].get_by_text("green").click()
    expect(page["clock"]).to_have_text("2:13.4 of 6:40.0")
    assert len(page.download("Download CSV").splitlines()) == 1 + 3 * 10_000


def test_a_clip_models_answer_holds_for_its_whole_clip(page, square):
    page.choose("motion")
    expect(page["tools"]).to_be_hidden()
    page.give(square)
    page.seek(0.9)
    expect(page["moment"]).to_contain_text("brighter")


def test_the_server_chooses_the_rate_and_too_low_a_one_is_doubted_by_the_counts(page, tmp_path):
    (tmp_path / "darts.mp4").write_bytes(encode_video(darting(), rate=30))
    page.give(tmp_path / "darts.mp4")
    page.button("Draw a line").click()
    with page.asking("lines="):
        page.drag((0.5, 0.1), (0.5, 0.9))
    expect(page["counts"]).to_contain_text("line1 0 left 4 right")
    expect(page["doubt"]).to_be_hidden()
    page["fps"].fill("2.5")
    with page.asking("fps=2.5"):
        page["run"].click()
    expect(page["counts-card"]).to_contain_text("they need about 10 frames a second")
