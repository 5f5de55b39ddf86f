import cv2
import numpy as np
import pytest

from framelane.common.errors import UserError
from framelane.evaluation.matching import match_labels
from framelane.evaluation.report import confusion, draw_confusion

MODEL = ["tench, Tinca tinca", "space shuttle", "crane, bird", "crane, machine", "T-shirt"]


@pytest.mark.parametrize(
    ("given", "place"),
    [
        ("space shuttle", 1),
        ("Space_Shuttle", 1),
        ("SpaceShuttle", 1),
        ("tench", 0),
        ("tinca-tinca", 0),
        ("crane_bird", 2),
        ("tshirt", 4),
        ("3", 3),
        ("003", 3),
    ],
)
def test_spellings_synonyms_and_numbers_match(given, place):
    assert match_labels([given], MODEL).targets == {given: MODEL[place]}


def test_unknown_and_ambiguous_labels_are_not_guessed():
    matching = match_labels(["tench", "crane", "space shutle", "9"], MODEL)
    assert list(matching.targets) == ["tench"]
    assert "fits several" in matching.faults["crane"]
    assert "the nearest is 'space shuttle'" in matching.faults["space shutle"]
    assert "not one of the model's" in matching.faults["9"]


def test_numbers_that_reach_the_class_count_start_from_one():
    matching = match_labels(["1", "5"], MODEL)
    assert matching.targets == {"1": MODEL[0], "5": MODEL[4]}
    assert "count from 1" in matching.notes[0]


def test_a_model_without_names_numbers_classes_as_the_reader_does():
    assert match_labels(["b10", "b2"], ["0", "1"]).targets == {"b2": "0", "b10": "1"}


def test_wordnet_folders_match_an_imagenet_model():
    model = ["tench", "goldfish", *(f"other {n}" for n in range(998))]
    assert match_labels(["n01443537"], model).targets == {"n01443537": "goldfish"}


def test_no_match_shows_both_sides():
    with pytest.raises(UserError, match=r"'cat', 'dog'.*'space shuttle'.*--classes"):
        match_labels(["dog", "cat"], MODEL)


def records(pairs):
    return [{"target": true, "top": [{"label": said}]} for true, said in pairs]


def test_the_matrix_counts_every_answer_and_shades_by_row():
    answers = records([("a", "a"), ("a", "a"), ("b", "a"), *(("b", f"x{n}") for n in range(10))])
    rows, columns, counts = confusion(answers)
    assert (rows, columns[:3], columns[-1]) == (["a", "b"], ["a", "b", "x0"], "(others)")
    assert counts.tolist() == [[2, *[0] * 10], [1, 0, *[1] * 8, 2]]
    picture = cv2.imdecode(np.frombuffer(draw_confusion(answers, "é"), np.uint8), cv2.IMREAD_COLOR)
    assert (picture == (140, 70, 10)).all(axis=2).sum() == pytest.approx(55 * 55, rel=0.1)
