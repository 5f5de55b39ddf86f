import pytest

from framelane.analysis.segments import Segments
from framelane.wire import Label, Notice, Result


def frame(letter):
    """A letter is a top label, a space is a result with no labels, and ! is a failed frame."""
    if letter == "!":
        return {"error": Notice("damaged", "a bad frame")}
    return {"labels": [] if letter == " " else [Label(letter, 0.8), Label("other", 0.1)]}


def spans(summary):
    return [(part["label"], part["start"], part["end"]) for part in summary["segments"]]


@pytest.mark.parametrize(
    ("letters", "fps", "expected"),
    [
        ("aabbcc", 1, [("a", 0, 2), ("b", 2, 4), ("c", 4, 5)]),
        ("aaabaaa", 1, [("a", 0, 6)]),
        ("aaaxbbb", 1, [("a", 0, 4), ("b", 4, 6)]),
        ("xaaaax", 1, [("a", 0, 5)]),
        ("aaabaaabbb", None, [("a", 0, 7), ("b", 7, 9)]),
        ("aab" * 10 + "a" + "bbbx" * 10 + "b", 10, [("a", 0, 3.1), ("b", 3.1, 7.1)]),
        ("a" * 20 + "bbbb" + "a" * 20, 10, [("a", 0, 4.3)]),
        ("aba", 0.2, [("a", 0, 5), ("b", 5, 10), ("a", 10, 10)]),
        ("aaa   aaa", 1, [("a", 0, 3), ("a", 6, 8)]),
        ("aaa aaa", 1, [("a", 0, 6)]),
        ("aaatuvwxyzaaa", 1, [("a", 0, 3), ("a", 10, 12)]),
        ("!aa!!!aa", 1, [("a", 1, 7)]),
        ("a", None, [("a", 0, 0)]),
        ("aab", 30, [("a", 0, 0.067)]),
        ("!", 1, []),
    ],
)
def test_segments_are_the_stretches_of_one_label_without_flicker(play, letters, fps, expected):
    assert spans(play(map(frame, letters), fps, segments=True).summary) == expected


@pytest.mark.parametrize(
    ("hop", "letters", "expected"),
    [
        (16, "aaba", [("a", 0, 4), ("b", 4, 6), ("a", 6, 7.875)]),
        (4, "aaxaaabbbb", [("a", 0, 3.688), ("b", 3.688, 6.375)]),
    ],
)
def test_clips_cover_their_whole_time_and_share_what_overlaps(play, hop, letters, expected):
    def clip(first, letter):
        times = {"time": first / 8, "start": first / 8, "end": (first + 15) / 8}
        return frame(letter) | times | {"index": first, "indices": [*range(first, first + 16)]}

    clips = [clip(place * hop, letter) for place, letter in enumerate(letters)]
    assert spans(play(clips, segments=True).summary) == expected


def test_a_summary_changes_nothing_and_no_segment_spans_a_reconnect():
    stage = Segments()
    for index, score in enumerate([0.5, 0.6, 0.7, 0.9, 0.9]):
        stage.update(Result(index=index, time=index, labels=[Label("a", score)]))
        assert stage.summary()["segments"][-1]["end"] == index
        if index == 2:
            stage.finish()
    assert stage.summary()["segments"] == [
        {"label": "a", "start": 0, "end": 2, "score": 0.6},
        {"label": "a", "start": 3, "end": 4, "score": 0.9},
    ]
