import numpy as np
import pytest

from framelane.analysis import Chain, stages_for
from framelane.wire import InputError, Options, shapes


@pytest.mark.parametrize(
    "given",
    [
        "Tür 1:0,0.5,1,0.5|門:north:0.25,0,0.25,1",
        " Tür 1 : 0, .5, 1, .5 | 門:north:0.25,0,0.25,1|",
        ["Tür 1:0,0.5,1,0.5", "門:north:0.25,0,0.25,1"],
        {"Tür 1": [0, 0.5, 1, 0.5], "門:north": "0.25,0,0.25,1"},
        {"Tür 1": [(0, 0.5), (1, 0.5)], "門:north": np.array([[0.25, 0], [0.25, 1]])},
    ],
)
def test_every_form_gives_the_same_lines_and_the_same_text(given):
    lines = shapes.lines(given)
    assert lines == {"Tür 1": (0, 0.5, 1, 0.5), "門:north": (0.25, 0, 0.25, 1)}
    assert shapes.to_text(lines) == "Tür 1:0,0.5,1,0.5|門:north:0.25,0,0.25,1"


@pytest.mark.parametrize(
    "points",
    [
        (0, 0, 1 / 3, 0, 1e-7, 1),
        (0, 0, 1, 0, 1, 1, 1, 1, 0, 1, 0, 0),  # repeated corners
        (0, 0, 0.3, 0, 0.3, 0.5, 0.6, 0.5, 0.6, 0, 1, 0, 1, 1, 0.5, 1, 0, 1),  # a U
    ],
)
def test_zones_come_back_from_text_exactly(points):
    assert shapes.zones(shapes.to_text(shapes.zones({"z": points}))) == {"z": points}


@pytest.mark.parametrize(
    ("check", "given", "message"),
    [
        (shapes.lines, "0,0.5,1,0.5", "a name and points, such as gate:"),
        (shapes.lines, [0, 0.5, 1, 0.5], "a name and points"),
        (shapes.lines, "", "a name and points"),
        (shapes.lines, "a:0,0,1,1|a:0,1,1,0", "'a' is there twice"),
        (shapes.lines, "a:0,0,1", "'a' has 3"),
        (shapes.lines, "a:0,0,1,nan", "points are numbers"),
        (shapes.lines, {"a": None}, "points are numbers"),
        (shapes.lines, {"a": [(0, 0, 1), (1,)]}, "points are numbers"),
        (shapes.lines, "a:0,-0.1,1,1", "from 0 to 1; 'a' has -0.1"),
        (shapes.lines, "a:0.5,0.5,0.5,0.5", "single point"),
        (shapes.lines, {"a|b": [0, 0, 1, 1]}, "rename"),
        (shapes.lines, {7: [0, 0, 1, 1]}, "put 7 in quotes"),
        (shapes.lines, {str(n): [0, 0, 1, 1] for n in range(65)}, "at most 64"),
        (shapes.zones, "a:0,0,1,1", "all four corners"),
        (shapes.zones, "a:0,0,1,1,0,1,0", "7 numbers"),
        (shapes.zones, "a:0,0,0.1,0.3,0.3,0.9", "in a line"),
        (shapes.zones, "a:1,1,1,1,1,1", "in a line"),
        (shapes.zones, "a:0,0,1,0,0,1,1,1", "in order around it"),
    ],
)
def test_bad_shapes_are_told_what_is_wrong(check, given, message):
    with pytest.raises(ValueError, match=message):
        check(given)


@pytest.mark.parametrize(
    ("option", "given", "message"),
    [
        ("lines", "a:0,216,768,216|b:0,0,1,1", r"write lines=a:0,0.5,1,0.5\|b:0,0,1,1$"),
        ("zones", "a:192,0,768,0,384,108", "768x432 frame, write zones=a:0.25,0,1,0,0.5,0.25$"),
        ("lines", "a:0,216,1920,216", "outside this 768x432 frame.* lines=a:0,0.5,1,0.5$"),
        ("lines", "a:0,0.5,1.2,0.5", "from 0 to 1, but 'a' has 1.2$"),
    ],
)
def test_pixels_are_refused_with_the_same_points_as_fractions(option, given, message):
    chain = Chain(stages_for(Options(**{option: getattr(shapes, option)(given)})))
    with pytest.raises(InputError, match=message) as refusal:
        chain.start((432, 768))
    assert refusal.value.code == "bad_option"
