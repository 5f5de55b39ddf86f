"""The agreement of two results, for each task."""

import pytest

from framelane.analysis.agreement import Agreement, agreement
from framelane.wire import Box, Label, Notice, Result

CAR, VAN = Box("car", 0.9, (0, 0, 10, 10)), Box("van", 0.8, (50, 50, 70, 70))


def result(**fields):
    return Result(index=0, **fields)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"boxes": []}, {"boxes": []}, 1),
        ({"boxes": [CAR, VAN]}, {"boxes": [VAN, Box("car", 0.4, (1, 1, 11, 11))]}, 1),
        ({"boxes": [CAR, VAN]}, {"boxes": [CAR]}, 2 / 3),
        ({"boxes": [CAR, CAR]}, {"boxes": [CAR]}, 2 / 3),
        ({"boxes": [CAR]}, {"boxes": [Box("bus", 0.9, CAR.box)]}, 0),
        ({"boxes": [CAR]}, {"boxes": [Box("car", 0.9, (5, 0, 15, 10))]}, 0),
        ({"labels": [Label("a", 0.9), Label("b", 0.1)]}, {"labels": [Label("a", 0.3)]}, 1),
        ({"labels": [Label("a", 0.9)]}, {"labels": []}, 0),
        ({"embedding": [3, 4]}, {"embedding": [0, 2]}, 0.8),
        ({"embedding": [0, 0]}, {"embedding": [0, 2]}, 0),
        ({"extra": {"count": [1, [2]]}}, {"extra": {"count": [1, [2]]}}, 1),
        ({"extra": {"count": 1}}, {"extra": {"count": 2}}, 0),
        ({"boxes": []}, {"error": Notice("bad_image", "cut short")}, 0),
    ],
)
def test_agreement_goes_by_the_task(a, b, expected):
    assert agreement(result(**a), result(**b)) == pytest.approx(expected)
    assert agreement(result(**b), result(**a)) == pytest.approx(expected)


def test_empty_frames_do_not_flatter_the_sum():
    total = Agreement()
    for _ in range(100):
        total.add(result(boxes=[]), result(boxes=[]))
    assert total.value == 1
    total.add(result(boxes=[CAR, VAN]), result(boxes=[CAR]))
    assert (total.frames, total.value) == (101, pytest.approx(2 / 3))
