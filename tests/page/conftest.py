import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from support.browser import QUIET, Visitor
from support.cameras import need
from support.videos import encode_video


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, so it must end before other tests begin."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a server's page. It must raise no error, and ask no other address for anything."""
    context = browser.new_context(
        viewport={"width": 1280, "height": 900},
        permissions=["clipboard-read", "clipboard-write"],
        has_touch=True,
    )
    visits = []

    def open_page(server, width=None):
        visitor = Visitor(context.new_page())
        if width:
            visitor.tab.set_viewport_size({"width": width, "height": 740})
        visits.append((visitor, (f"{server.url}/", f"blob:{server.url}/", "data:")))
        visitor.tab.goto(server.url)
        return visitor

    yield open_page
    context.close()
    for visitor, own in visits:
        assert visitor.faults == []
        assert [address for address in visitor.addresses if not address.startswith(own)] == []


@pytest.fixture
def page(visit, server):
    visitor = visit(server)
    visitor.choose("bright_box")
    return visitor


@pytest.fixture(scope="session")
def square_frames():
    """4 s at 10 frames a second. A yellow square goes from the top left to the bottom right."""
    frames = np.full((40, 192, 256, 3), 40, np.uint8)
    for n, frame in enumerate(frames):
        frame[24 + 2 * n : 80 + 2 * n, 20 + 4 * n : 76 + 4 * n] = (255, 255, 0)
    return list(frames)


@pytest.fixture(scope="session")
def square(square_frames, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "square.mp4"
    path.write_bytes(encode_video(square_frames))
    return path
