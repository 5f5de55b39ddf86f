import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.handlers.model.hooks import Model
from framelane.handlers.pipeline.inputs.tiles import cut_tiles, merge_tiles
from framelane.media import Frame
from support.pictures import encode


class Blobs(Model):
    """Finds each bright patch that is at least three pixels wide in the model's input."""

    def inference(self, batch):
        boxes, scores = torch.zeros(len(batch), 20, 4), torch.zeros(len(batch), 20)
        for row, image in enumerate(batch):
            stats = cv2.connectedComponentsWithStats((image[0] > 127).byte().numpy())[2][1:]
            for n, (x, y, width, height, _) in enumerate(stats.tolist()):
                boxes[row, n] = torch.tensor([x, y, x + width, y + height])
                scores[row, n] = 0.9 * (min(width, height) >= 3)
        return {"boxes": boxes, "scores": scores, "labels": torch.zeros_like(scores)}


SMALL = [(100, 100, 130, 130), (610, 300, 660, 340), (3000, 1990, 3030, 2020), (480, 495, 530, 545)]
LARGE, LONG = (1400, 600, 2500, 1500), (300, 1800, 2000, 1825)


def test_tiles_find_what_the_plain_run_misses_and_each_object_once(pipeline, ask):
    frame = np.zeros((2160, 3840, 3), np.uint8)
    for x1, y1, x2, y2 in (*SMALL, LARGE, LONG):
        frame[y1:y2, x1:x2] = 255
    detector, body = pipeline("bright_box", Blobs), encode(frame)

    def found(options):
        [(_, reply)] = ask(detector, body, options=options)
        return sorted(box["box"] for box in reply["results"][0]["boxes"])

    assert found("") == [pytest.approx(LARGE, abs=30)]
    expected = sorted((*SMALL, LARGE, LONG))
    assert found("tile=640") == [pytest.approx(b, abs=30 if b == LARGE else 6) for b in expected]
    assert len(found("tile=640&top_k=2")) == 2
    assert found("tile=4000") == [pytest.approx(LARGE, abs=30)]
    [(status, reply)] = ask(detector, body, options="tile=32")
    assert (status, "larger tiles" in reply["error"]["message"]) == (400, True)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.integers(0, 1500),
    st.integers(0, 800),
    st.integers(12, 900),
    st.integers(12, 700),
    st.booleans(),
)
def test_an_object_comes_once_wherever_it_lies(x, y, width, height, whole_run_finds_it):
    frame = Frame(0, None, np.empty((1080, 1920, 3), np.uint8), (0, 0, 1920, 1080))
    box = np.array([x, y, min(x + width, 1920), min(y + height, 1080)], float)
    regions = [frame.region, *(tile.region for tile in cut_tiles(frame, 400))]
    found = []
    for region in regions:
        piece = [*np.maximum(box, region)[:2], *np.minimum(box, region)[2:]]
        shows = piece[2] > piece[0] and piece[3] > piece[1] and (found or whole_run_finds_it)
        found.append([{"label": "a", "score": 0.9, "box": piece}] if shows else [])
    assert [each["box"] for each in merge_tiles(found, regions)] == [pytest.approx(box, abs=7)]


def test_objects_that_one_view_tells_apart_stay_apart():
    pair = [{"label": "a", "score": 0.9, "box": [x, 10, x + 40, 90]} for x in (330, 338)]
    regions = [(0, 0, 720, 400), (0, 0, 400, 400), (320, 0, 720, 400)]
    assert merge_tiles([[], pair, pair], regions) == pair
