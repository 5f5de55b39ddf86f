"""The page against a server that wants a token, and that has a workflow and a model with masks."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import requests
from playwright.sync_api import expect

from framelane.packing.mar import pack_model
from framelane.packing.war import pack_workflow
from support.detectors import STAND_INS
from support.models import untried
from support.server import Server, framelane
from support.videos import png

CROPS = Path(__file__).parents[1] / "server" / "flows" / "crops.yaml"
MARKUP = "=<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def guarded(store, tmp_path_factory):
    own, folder = store / "page", tmp_path_factory.mktemp("guarded")
    if not (own / "crops.war").exists():
        own.mkdir()
        for name in ("bright_box.mar", "colours.mar"):
            os.link(store / name, own / name)
        file = STAND_INS["segment"].save(folder / "masks.onnx")
        with untried():
            pack_model(str(file), "masks", own, {"labels": ["cat", MARKUP, "dog"]})
            pack_workflow(CROPS, "crops", own, None)
    tokens = folder / "tokens.json"
    token = framelane("token", "add", "visitor", "--tokens", tokens).stdout.strip()
    with Server(own, folder, flags=["--tokens", tokens]) as running:
        running.token = token
        yield running


@pytest.fixture
def red(tmp_path):
    """A red box across the middle of a black frame."""
    frame = np.zeros((256, 256, 3), np.uint8)
    frame[64:192, 64:192, 0] = 255
    (tmp_path / "red.png").write_bytes(png(frame))
    return tmp_path / "red.png"


def enter(page, token):
    page["token"].fill(token)
    page["token"].press("Enter")


def test_a_wrong_token_can_be_put_right_and_no_token_is_ever_shown(visit, guarded, red):
    page = visit(guarded)
    expect(page["token"]).to_be_focused()
    expect(page["error"]).to_be_hidden()
    enter(page, "wrong")
    expect(page["error-text"]).to_contain_text("Token Authorization failed")
    enter(page, f" {guarded.token} ")
    page.choose("crops", "workflow")
    expect(page["token-form"]).to_be_hidden()
    page.give(red)
    expect(page["moment"]).to_contain_text("bright: red")

    curl, *others = (page.copy(language) for language in ("curl", "Python", "watch"))
    assert all("FRAMELANE_TOKEN" in code for code in (curl, *others))
    assert guarded.token not in str([curl, others, page.addresses, page.tab.content()])
    environment = os.environ | {"FRAMELANE_TOKEN": guarded.token}
    ran = subprocess.run(["sh", "-c", curl], cwd=red.parent, env=environment, capture_output=True)
    assert json.loads(ran.stdout) == page.reply()
    assert requests.post(f"{guarded.url}/analyse", ran.stdout).json()["code"] == 400


def test_a_dropped_image_gets_its_mask_and_its_label_stays_text(visit, guarded, red):
    page = visit(guarded)
    enter(page, guarded.token)
    page.choose("masks")
    page.tab.evaluate(
        """bytes => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], "no ending"));
            welcome.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
        }""",
        list(red.read_bytes()),
    )
    page.wait()
    expect(page["image"]).to_be_visible()
    for name in ("moment", "rows", "lane-names"):
        expect(page[name]).to_contain_text(MARKUP)
    assert page.tab.locator("img").count() == 1
    assert f'"\'{MARKUP}"' in page.download("Download CSV")

    # The mask is the left half of the box.
    picture = page.picture()
    side = len(picture)
    masked, bare = picture[side // 2, [side * 3 // 8, side * 5 // 8]]
    assert masked[2] > 60
    assert tuple(bare) == (255, 0, 0)
