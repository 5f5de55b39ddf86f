import numpy as np
import pytest

from framelane.client import Client
from support.server import FRAMELANE
from support.videos import encode_video


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def command(server):
    return lambda *words: [FRAMELANE, "stream", "--url", server.url, *map(str, words)]


@pytest.fixture(scope="session")
def colours():
    """Frame n is red, green or blue by n % 3, so an answer shows which frame it is for."""

    class Colours:
        @staticmethod
        def name(n):
            return ("red", "green", "blue")[n % 3]

        @staticmethod
        def frames(count, size=(96, 128)):
            frames = np.full((count, *size, 3), 30, np.uint8)
            for n, frame in enumerate(frames):
                frame[..., n % 3] = 220
            return frames

        @classmethod
        def check(cls, results, indices):
            found = [(r.index, r.error or r.labels[0].label) for r in results]
            assert found == [(n, cls.name(n)) for n in indices]

    return Colours


@pytest.fixture(scope="session")
def video(tmp_path_factory, colours):
    """60 frames at 20 a second, with B-frames and a keyframe in every 10."""
    path = tmp_path_factory.mktemp("video") / "colours.mp4"
    path.write_bytes(encode_video(colours.frames(60), rate=20, g=10, bf=2, sc_threshold=0))
    return path


@pytest.fixture(scope="session")
def crossing(tmp_path_factory):
    """40 frames at 10 a second, in which a bright square moves from the left to the right."""
    frames = np.zeros((40, 128, 128, 3), np.uint8)
    for n, frame in enumerate(frames):
        frame[50:80, 10 + 2 * n : 40 + 2 * n] = 255
    path = tmp_path_factory.mktemp("video") / "crossing.mp4"
    path.write_bytes(encode_video(frames, rate=10, g=10, crf=1, sc_threshold=0))
    return path
