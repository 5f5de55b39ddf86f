"""The page of `stream --preview` in Chromium."""

from types import SimpleNamespace

import pytest
import requests
from playwright.sync_api import expect

from framelane.client import Client
from framelane.wire import InputError
from support.cameras import MjpegCamera, Watcher
from support.pictures import encode, spot


def test_the_preview_shows_each_stream_until_it_ends(visit, server):
    box, nothing = (encode(spot(corners)) for corners in ((60, 100, 120, 160), (0, 0, 0, 0)))
    with (
        MjpegCamera([box], 5) as one,
        MjpegCamera([nothing], 5) as two,
        Client(server.url) as client,
    ):
        cameras, zones = {"<i>door": one.url, "yard": two.url}, "step:0,0,0.5,0,0.5,1,0,1"
        stream = client.stream("bright_box", cameras, zones=zones, max_latency=5, preview=True)
        with Watcher(stream):
            url = stream.preview_url
            assert url.startswith("http://127.0.0.1:")
            page = visit(SimpleNamespace(url=url.rstrip("/")))
            cards = page.tab.locator("figure")
            expect(cards.locator(".title")).to_have_text(["<i>door1 bright", "yardnothing found"])
            expect(cards.locator(".tiles")).to_have_text(["step 1 visit", "step 0 visits"])
            expect(page.tab.get_by_alt_text("yard")).to_have_js_property("naturalWidth", 320)
            expect(page["history"]).to_be_hidden()
            assert requests.get(url, headers={"Host": "example.test"}).status_code == 403
            taken = int(url.split(":")[2].strip("/"))
            with pytest.raises(InputError, match="give the preview another"):
                client.stream("bright_box", cameras, preview=True, preview_port=taken)
    expect(page["note"]).to_have_text("The stream has ended")
