import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.media.augment import Augment
from framelane.wire import InputError

EVERYTHING = {"flip": 0.5, "crop": [0.5, 1], "rotation": 25, "shear": 10, "colour": 0.3}


def noise(count=3, height=40, width=60):
    return np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)


def test_no_settings_change_nothing():
    assert np.array_equal(Augment()(noise()).frames, noise())


def test_a_flip_is_exact():
    out = Augment(flip=1)(noise(), tracks=[[10, 5]], boxes=[[0, 2, 10, 8]])
    assert np.array_equal(out.frames, noise()[:, :, ::-1])
    assert out.tracks.tolist() == [[50, 5]]
    assert out.boxes.tolist() == [[50, 2, 60, 8]]
    assert out.matrix.tolist() == [[-1, 0, 60], [0, 1, 0]]


def test_one_draw_serves_the_clip_and_the_key_decides_it():
    clip, augment = noise(1).repeat(4, axis=0), Augment.from_dict(EVERYTHING)
    first = augment(clip, (0, "a")).frames
    assert all(np.array_equal(frame, first[0]) for frame in first)
    assert np.array_equal(first, Augment.from_dict(EVERYTHING)(clip, (0, "a")).frames)
    assert not np.array_equal(first, augment(clip, (1, "a")).frames)
    assert not np.array_equal(first, Augment(**EVERYTHING, seed=1)(clip, (0, "a")).frames)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([None, (32, 32), (150, 260)]))
def test_tracks_and_boxes_follow_the_pixels(key, size):
    clip = np.zeros((1, 120, 160, 3), np.uint8)
    clip[:, 52:66, 70:86] = 255
    augment = Augment(**EVERYTHING | {"colour": 0}, size=size)
    out = augment(clip, key, tracks=[[[78, 59]]], boxes=[[70, 52, 86, 66]])
    weights = out.frames[0, :, :, 0].astype(float)
    rows, columns = np.indices(weights.shape) + 0.5
    centre = [np.average(axis, weights=weights) for axis in (columns, rows)]
    assert out.tracks[0, 0] == pytest.approx(centre, abs=0.2)
    lit = weights > 127
    around = [columns[lit].min(), rows[lit].min(), columns[lit].max(), rows[lit].max()]
    assert out.boxes[0] == pytest.approx(around, abs=2.5)


def test_a_crop_stays_in_the_picture_and_hides_the_points_it_cuts_off():
    white = np.full((1, 40, 60, 3), 255, np.uint8)
    for key in range(20):
        out = Augment(crop=(0.3, 0.3), size=64)(white, key, tracks=[[0, 0], [60, 40]])
        assert out.frames.shape == (1, 64, 64, 3)
        assert out.frames.min() == 255
        assert not out.inside.any()


def test_colour_changes_values_and_moves_nothing():
    out = Augment(colour=0.5)(noise(), 3)
    assert np.array_equal(out.matrix, np.eye(2, 3))
    assert np.abs(out.frames.astype(int) - noise()).mean() > 3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"color": 0.2}, "did you mean colour"),
        ({"flip": 2}, "flip is 2, but must be a number from 0 to 1"),
        ({"crop": [0.9, 0.5]}, "the least and the most"),
        ({"size": [1, 2, 3]}, "height, width"),
        (["flip"], "give settings"),
    ],
)
def test_bad_settings_are_named(given, message):
    with pytest.raises(InputError, match=message):
        Augment.from_dict(given)
